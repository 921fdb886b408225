//! Three machines with an sshd each, and the rounds in which commands are timed on them.

use std::{
    any::Any,
    fs,
    io::Write,
    path::PathBuf,
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use crate::{
    Options,
    proxy::Link,
    support::{Login, Machine, Sshd, World, find_program, quote},
    table::Table,
    work::{self, Load},
};

#[derive(Clone, Copy)]
pub struct Site {
    pub files: usize,
    pub link: Link,
    pub load: Load,
}

pub struct Lab<'a> {
    pub options: &'a Options,
    pub laptop: Machine,
    pub desk: Machine,
    pub forge: Machine,
    pub load: Load,
    /// The tracked files that work may edit.
    pub sources: Vec<String>,
    /// SSH configurations. Counting bytes and memory takes time, so it has servers and a round of its own.
    timed_route: String,
    metered_route: String,
    bytes: Arc<AtomicU64>,
    /// A shell that notes its peak memory, where there is a GNU time.
    metered_shell: Option<PathBuf>,
    _servers: Vec<Box<dyn Any>>,
}

/// Runs a script that must succeed, for however long it takes.
#[track_caller]
pub fn run(machine: &Machine, script: &str) -> String {
    feed(machine, script, "")
}

#[track_caller]
pub fn feed(machine: &Machine, script: &str, input: &str) -> String {
    let mut command = machine.command("/bin/sh");
    command.args(["-ec", script]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|text| String::from_utf8_lossy(&text).into_owned());
    assert!(output.status.success(), "{}$ {script}\n{stdout}{stderr}", machine.name);
    stdout
}

impl<'a> Lab<'a> {
    pub fn new(options: &'a Options, site: Site) -> Self {
        let world = World::new();
        let [laptop, desk] = [&world.laptop, &world.desk].map(|machine| match &options.product {
            Some(folder) => {
                let folder = folder.canonicalize().expect("the folder of --product");
                assert!(folder.join("git-handoff").exists(), "there is no git-handoff in {}", folder.display());
                machine.with("PATH", &format!("{}:{}", folder.display(), machine.environment["PATH"]))
            }
            None => machine.clone(),
        });
        let mut lab = Self {
            options,
            laptop,
            desk,
            forge: world.origin.clone(),
            load: site.load.scaled(options),
            sources: Vec::new(),
            timed_route: String::new(),
            metered_route: String::new(),
            bytes: Arc::default(),
            metered_shell: None,
            _servers: Vec::new(),
        };
        lab.sources = work::publish(&lab, options.files.unwrap_or(options.scaled(site.files)));
        lab.metered_shell = find_program("gtime").or_else(|| find_program("time")).map(|time| {
            let script = format!(r#"exec {} -a -o {} -f %M /bin/sh "$@""#, quote(time), quote(lab.file("memory")));
            lab.laptop.sh(&format!("program {} {}", quote(lab.file("metered-sh")), quote(script)));
            lab.file("metered-sh")
        });
        let link = Link { rtt: options.rtt.unwrap_or(site.link.rtt), mbit: options.mbit.or(site.link.mbit) };
        let shell = lab.metered_shell.clone().map_or("sh", |path| path.display().to_string().leak());
        lab.metered_route = lab.serve(shell, Some(link));
        lab.timed_route = lab.serve("sh", Some(link).filter(|link| !link.is_plain()));
        lab.laptop.share_key_with(&lab.desk);
        let about = run(&lab.laptop, r#"printf '%s files, %s' $(git ls-files | wc -l) "$(git version)""#);
        let width = link.mbit.map_or(String::new(), |mbit| format!(", {mbit} Mbit/s"));
        println!("  {about}, {} ms added round trip{width}, {} timed rounds", link.rtt, options.runs);
        lab
    }

    /// A path that all the machines can reach.
    pub fn file(&self, name: &str) -> PathBuf {
        self.laptop.world().join(name)
    }

    /// Starts each machine's sshd, and returns the SSH configuration that reaches them.
    fn serve(&mut self, shell: &'static str, link: Option<Link>) -> String {
        let (config, mut ports) = (self.file("ssh_config"), String::new());
        let logins =
            [(&self.laptop, Login::default()), (&self.desk, Login::default()), (&self.forge, Login::without_product())];
        for (machine, login) in logins {
            let sshd = Sshd::start(machine, &Login { shell, ..login });
            if let Some(proxy) = link.map(|link| link.before(sshd.port(), self.bytes.clone())) {
                ports += &format!("Host {}\nPort {}\n", machine.name, proxy.port);
                self._servers.push(Box::new(proxy));
            }
            self._servers.push(Box::new(sshd));
        }
        let route = ports + &fs::read_to_string(&config).unwrap();
        fs::write(config, &route).unwrap();
        route
    }

    /// Runs `body` once to warm up, then for each timed round, then once to count bytes and memory. Prints the table.
    pub fn rounds(&self, mut body: impl FnMut(&mut Round)) -> Table {
        let mut round = Round { lab: self, is_metered: false, table: Table::default() };
        body(&mut round);
        round.table = Table::default();
        (0..self.options.runs).for_each(|_| body(&mut round));
        fs::write(self.file("ssh_config"), &self.metered_route).unwrap();
        round.is_metered = true;
        body(&mut round);
        fs::write(self.file("ssh_config"), &self.timed_route).unwrap();
        round.table.print();
        round.table
    }
}

pub struct Round<'a> {
    lab: &'a Lab<'a>,
    is_metered: bool,
    table: Table,
}

impl Round<'_> {
    /// Measures one script, and returns what it printed.
    #[track_caller]
    pub fn time(&mut self, name: &str, machine: &Machine, script: &str) -> String {
        self.time_steps(name, &[(machine, script)])
    }

    #[track_caller]
    pub fn time_steps(&mut self, name: &str, steps: &[(&Machine, &str)]) -> String {
        let (lab, row) = (self.lab, self.table.row(name));
        if !self.is_metered {
            let start = Instant::now();
            let printed = steps.iter().map(|(machine, script)| run(machine, script)).collect();
            row.milliseconds.push(start.elapsed().as_secs_f64() * 1e3);
            return printed;
        }
        // The far end of a connection may outlive the command by a moment.
        let let_servers_end = || std::thread::sleep(Duration::from_millis(300));
        let_servers_end();
        fs::write(lab.file("memory"), "").unwrap();
        lab.bytes.store(0, Ordering::Relaxed);
        let shell = lab.metered_shell.as_ref().map_or("sh".into(), quote);
        let printed = steps.iter().map(|(machine, script)| run(machine, &format!("{shell} -ec {}", quote(script))));
        let printed = printed.collect();
        let_servers_end();
        row.bytes = lab.bytes.load(Ordering::Relaxed);
        let peaks = fs::read_to_string(lab.file("memory")).unwrap();
        row.memory = peaks.lines().filter_map(|line| line.parse::<u64>().ok()).max().map(|kibibytes| kibibytes << 10);
        printed
    }
}

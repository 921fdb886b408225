//! The repository, the work in progress that is done in it, and whether that work arrived.

use std::{fmt::Write as _, fs, io::Write, path::Path, time::Duration};

use crate::{
    Options,
    lab::{Lab, feed, run},
    support::{Machine, quote},
};

const BIG_FILE: &str = "measurements.csv";
const LINE_BYTES: usize = 43;

#[derive(Clone, Copy)]
pub struct Load {
    /// Unpushed, each of three files.
    commits: usize,
    /// A fifth of them are staged.
    edited: usize,
    untracked: usize,
    /// The length of a new file that does not compress.
    binary: usize,
    /// The length of a published text file, to which a few lines are added.
    big_file: usize,
}

impl Load {
    pub const DAY: Self = Self { commits: 3, edited: 25, untracked: 5, binary: 0, big_file: 0 };
    pub const BULK: Self = Self { commits: 50, edited: 1000, untracked: 1000, binary: 100 << 20, big_file: 0 };
    pub const BIG_EDIT: Self = Self { commits: 0, edited: 5, untracked: 0, binary: 0, big_file: 20 << 20 };

    pub const MANY_CHANGES: Self = Self { edited: 10_000, untracked: 10_000, ..Self::DAY };
    pub const MANY_COMMITS: Self = Self { commits: 500, ..Self::DAY };
    pub const HUGE_FILE: Self = Self { binary: 1000 << 20, ..Self::DAY };

    pub fn scaled(self, options: &Options) -> Self {
        let Self { commits, edited, untracked, binary, big_file } = self;
        let [commits, edited, untracked, binary, big_file] =
            [commits, edited, untracked, binary, big_file].map(|size| options.scaled(size));
        Self { commits, edited, untracked, binary, big_file }
    }
}

/// Text that compresses about as source code does.
pub fn code(bytes: usize) -> String {
    let line = || format!("let item_{:06x} = table.lookup({:05}, key);\n", fastrand::u32(..1 << 24), fastrand::u16(..));
    std::iter::repeat_with(line).take(bytes.div_ceil(LINE_BYTES)).collect()
}

pub fn append(path: &Path, text: &str) {
    fs::File::options().append(true).create(true).open(path).unwrap().write_all(text.as_bytes()).unwrap();
}

/// Puts the tree on the forge and clones it to both machines, with the tag `start`. Returns its source files.
pub fn publish(lab: &Lab, files: usize) -> Vec<String> {
    fastrand::seed(1);
    let mut import = String::from("commit refs/heads/main\ncommitter Test <test@example.invalid> now\ndata 0\n");
    import += "from refs/heads/main^0\n";
    let mut add =
        |path: &str, text: String| write!(import, "M 644 inline {path}\ndata {}\n{text}", text.len()).unwrap();
    match &lab.options.repo {
        Some(repo) => {
            let repo = quote(repo.canonicalize().expect("the folder of --repo"));
            run(&lab.forge, &format!("git fetch -q --update-shallow --no-tags {repo} +HEAD:refs/heads/main"));
        }
        None => (0..files).for_each(|n| add(&format!("part{}/unit{}/file{n}.rs", n / 200, n / 14), code(250))),
    }
    if lab.load.big_file > 0 {
        add(BIG_FILE, code(lab.load.big_file));
    }
    feed(&lab.forge, "git fast-import --quiet --date-format=now; git gc -q", &import);
    for machine in [&lab.laptop, &lab.desk] {
        let clone = r#"rm -rf src/app; git clone -q "$origin" src/app; cd src/app"#;
        run(&machine.at_home(), &format!("{clone}; git remote set-url origin forge:app.git; git tag start"));
    }
    let listed = run(&lab.laptop, "git ls-files -z '*.rs' '*.c' '*.h' '*.go' '*.py' '*.js' '*.ts' '*.java' '*.md'");
    listed.split_terminator('\0').filter(|path| !lab.laptop.folder.join(path).is_symlink()).map(Into::into).collect()
}

/// Both machines clean and at `start`, with the lane free on the laptop.
pub fn reset(lab: &Lab) {
    let drop_refs = "git for-each-ref --format='delete %(refname)' refs/wip | git update-ref --stdin";
    for machine in [&lab.laptop, &lab.desk] {
        run(machine, "git handoff release --force; git reset -q --hard start; git clean -qfd; git stash clear");
        run(machine, drop_refs);
    }
    run(&lab.forge, drop_refs);
}

/// Git distrusts an index that is as young as the files, which a person's is not when they hand off.
pub fn settle(machines: &[&Machine]) {
    std::thread::sleep(Duration::from_millis(1100));
    machines.iter().for_each(|machine| _ = run(machine, "git status --porcelain"));
}

/// A checkout's work as it must arrive.
pub struct Work {
    files: Vec<(String, Vec<u8>)>,
    state: String,
}

fn state(machine: &Machine) -> String {
    run(machine, "git log -1 --format=%H; git ls-files --stage | cksum; git --no-optional-locks status -s -uall")
}

impl Work {
    /// Starts over, and does the lab's load on the laptop.
    pub fn fresh(lab: &Lab) -> Self {
        reset(lab);
        let work = Self::make(lab, &lab.laptop);
        settle(&[&lab.laptop, &lab.desk]);
        work
    }

    pub fn make(lab: &Lab, machine: &Machine) -> Self {
        let (load, mut sources) = (lab.load, lab.sources.clone());
        assert!(sources.len() >= load.edited + 3 * load.commits, "the tree has too few source files for this load");
        fastrand::shuffle(&mut sources);
        let (edited, others) = sources.split_at(load.edited);
        let edit = |paths: &[String]| paths.iter().for_each(|path| append(&machine.folder.join(path), &code(800)));
        let stage = |paths: &[String]| feed(machine, "git update-index -z --stdin", &paths.join("\0"));
        for paths in others.chunks(3).take(load.commits) {
            edit(paths);
            stage(paths);
            run(machine, "git commit -qm 'One more step'");
        }
        let beside = |(n, path): (usize, &String)| Path::new(path).with_file_name(format!("added{n}.rs"));
        let added = sources.iter().take(load.untracked).enumerate().map(beside).map(|path| path.display().to_string());
        let mut changed: Vec<String> = edited.iter().cloned().chain(added).collect();
        changed.extend((load.big_file > 0).then(|| BIG_FILE.into()));
        edit(&changed);
        stage(&edited[..load.edited / 5]);
        if load.binary > 0 {
            let mut noise = vec![0; load.binary];
            fastrand::fill(&mut noise);
            fs::write(machine.folder.join("samples"), noise).unwrap();
            changed.push("samples".into());
        }
        Self::of(machine, changed)
    }

    fn of(machine: &Machine, paths: Vec<String>) -> Self {
        let read = |path: String| (path.clone(), fs::read(machine.folder.join(path)).unwrap());
        Self { files: paths.into_iter().map(read).collect(), state: state(machine) }
    }

    /// The work after a few more lines in one file, on the machine that holds it.
    pub fn continued_on(self, machine: &Machine) -> Self {
        append(&machine.folder.join(&self.files[0].0), &code(200));
        settle(&[machine]);
        Self::of(machine, self.files.into_iter().map(|(path, _)| path).collect())
    }

    #[track_caller]
    pub fn assert_files_on(&self, machine: &Machine) {
        for (path, bytes) in &self.files {
            assert!(fs::read(machine.folder.join(path)).is_ok_and(|there| there == *bytes), "{path} did not arrive");
        }
    }

    /// Commits and staging too.
    #[track_caller]
    pub fn assert_whole_on(&self, machine: &Machine) {
        self.assert_files_on(machine);
        assert_eq!(state(machine), self.state, "Git sees other work on {}", machine.name);
    }
}

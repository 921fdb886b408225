//! A temporary folder that holds an origin and its clones.

use std::{
    env, fs,
    io::ErrorKind,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, LazyLock},
};

use super::{Machine, Relay};

/// `laptop` and `desk` are clean, on `main`, and level with `origin`. The first commit holds `a.txt` (the numbers 1
/// to 20, one on each line), `b.txt`, `c.txt`, `dir/d.txt`, and a `.gitignore` of `*.log` and `build/`.
pub struct World {
    pub laptop: Machine,
    pub desk: Machine,
    pub origin: Relay,
}

impl World {
    pub fn new() -> Self {
        Self::with_init_options("")
    }

    /// `options` are those of `git init`, for the origin and the laptop.
    pub fn with_init_options(options: &str) -> Self {
        let folder = Arc::new(tempfile::Builder::new().prefix("handoff-").tempdir().unwrap());
        let laptop = Machine::new(folder, "laptop", "src/app");
        let origin = Relay(laptop.neighbour("forge", "app.git"));
        let ssh = find_program("ssh").unwrap_or_else(|| "false".into());
        // Every `ssh` reads this world's configuration alone, which reaches only the servers that a test started.
        fs::write(laptop.world().join("ssh_config"), "Host *\nProxyCommand false\n").unwrap();
        laptop.at_home().sh(&format!(
            r#"mkdir "$world/bin"
            program "$world/bin/ssh" "exec '{ssh}' -F '$world/ssh_config' \"\$@\""
            git init -q --bare {options} "$origin"
            git init -q {options} "$laptop"
            cd "$laptop"
            mkdir dir
            seq 20 >a.txt; echo b >b.txt; echo c >c.txt; echo d >dir/d.txt
            printf '*.log\nbuild/\n' >.gitignore
            git add .
            git commit -qm first
            git remote add origin "$origin"
            git push -qu origin main"#,
            ssh = ssh.display(),
        ));
        let desk = laptop.new_clone("desk");
        Self { laptop, desk, origin }
    }

    /// Saves every file of every machine for [`Self::restore`], which is quicker than building a world again.
    pub fn save(&self) {
        self.laptop.at_home().sh(r#"rm -rf "$world.saved"; cp -a "$world" "$world.saved""#);
    }

    pub fn restore(&self) {
        self.laptop.at("/").sh(r#"rm -rf "$world"; cp -a "$world.saved" "$world""#);
    }
}

/// Where Cargo put the programs under test.
pub fn product_folder() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_git-handoff")).parent().unwrap()
}

/// The PATH that the tests were started with, less any installed `git-handoff`.
pub fn path_without_product() -> &'static str {
    static PATH: LazyLock<String> = LazyLock::new(|| {
        let path = env::var_os("PATH").unwrap();
        let folders = env::split_paths(&path).map(without_product);
        env::join_paths(folders).unwrap().into_string().unwrap()
    });
    &PATH
}

/// `folder`, or if the product is installed in it, a folder of links to all else that it holds.
pub fn without_product(folder: PathBuf) -> PathBuf {
    if !folder.join("git-handoff").exists() {
        return folder;
    }
    let folder = folder.canonicalize().unwrap();
    let links = Path::new(env!("CARGO_TARGET_TMPDIR")).join("path").join(folder.to_str().unwrap().replace('/', "_"));
    fs::create_dir_all(&links).unwrap();
    let names = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name());
    for name in names.filter(|name| !name.to_string_lossy().starts_with("git-handoff")) {
        // An earlier run, or another test program, may have made it.
        if let Err(error) = symlink(folder.join(&name), links.join(&name)) {
            assert_eq!(error.kind(), ErrorKind::AlreadyExists, "{error}");
        }
    }
    links
}

pub fn find_program(name: &str) -> Option<PathBuf> {
    let folders = env::split_paths(path_without_product()).chain(["/usr/sbin".into()]);
    folders.map(|folder| folder.join(name)).find(|path| path.is_file())
}

/// Whether the Git under test, which is the first on PATH, is 2.`minor` or later.
pub fn git_is_at_least(minor: u32) -> bool {
    static VERSION: LazyLock<(u32, u32)> = LazyLock::new(|| {
        let printed = String::from_utf8(Command::new("git").arg("version").output().unwrap().stdout).unwrap();
        let mut numbers = printed.split([' ', '.', '\n']).filter_map(|word| word.parse().ok());
        (numbers.next().unwrap(), numbers.next().unwrap())
    });
    *VERSION >= (2, minor)
}

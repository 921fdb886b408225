//! A real OpenSSH server for one machine, on loopback and with keys of its own.

use std::{fs, os::fd::OwnedFd};

use super::{Machine, find_program, listener::Listener, path_without_product, quote};

/// What a command finds when it logs in.
pub struct Login {
    /// In place of the machine's own PATH.
    pub path: Option<String>,
    /// Text that a login script prints before the command runs.
    pub noise: &'static str,
    pub shell: &'static str,
}

impl Default for Login {
    fn default() -> Self {
        Self { path: None, noise: "", shell: "sh" }
    }
}

impl Login {
    pub fn without_product() -> Self {
        Self { path: Some(path_without_product().into()), ..Self::default() }
    }
}

pub struct Sshd(Listener);

impl Sshd {
    /// Makes `ssh <machine's name>` work on every machine of the world, until dropped.
    pub fn start(machine: &Machine, login: &Login) -> Self {
        let sshd = find_program("sshd").expect("these tests need OpenSSH's sshd");
        if cfg!(target_os = "linux") && rustix::process::geteuid().is_root() {
            // Run as root, it will not start without the empty folder that its service usually makes.
            fs::create_dir_all("/run/sshd").unwrap();
        }
        let folder = tempfile::Builder::new().prefix(".sshd").tempdir_in(&machine.home).unwrap().keep();
        let server = machine.at(&folder);
        server.sh("for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key; done");
        fs::write(folder.join("login"), login_script(machine, login)).unwrap();
        let (name, home, at) = (&machine.name, machine.home.display(), folder.display());
        let config = format!(
            "HostKey {at}/host\nAuthorizedKeysFile {at}/user.pub\nAuthenticationMethods publickey\nStrictModes no\n\
             UsePAM no\nPermitUserRC no\nDisableForwarding yes\nSetEnv HOME={home}\nForceCommand exec /bin/sh {at}/login\n"
        );
        fs::write(folder.join("config"), config).unwrap();
        fs::write(folder.join("known_hosts"), format!("{name} {}", server.read("host.pub"))).unwrap();

        let listener = Listener::start(move |stream| {
            let socket = OwnedFd::from(stream);
            let mut command = server.command(&sshd);
            command.args(["-i", "-E", "log", "-f"]).arg(server.folder.join("config"));
            command.stdin(socket.try_clone().unwrap()).stdout(socket).status().ok();
        });
        let client_config = machine.world().join("ssh_config");
        let entry = format!(
            "Host {name}\nHostName 127.0.0.1\nPort {}\nProxyCommand none\nHostKeyAlias {name}\nIdentityFile {at}/user\n\
             IdentitiesOnly yes\nUserKnownHostsFile {at}/known_hosts\nBatchMode yes\n",
            listener.port
        );
        fs::write(&client_config, entry + &fs::read_to_string(&client_config).unwrap()).unwrap();
        Self(listener)
    }

    pub fn port(&self) -> u16 {
        self.0.port
    }

    pub fn connections(&self) -> usize {
        self.0.connections()
    }
}

/// Puts the machine's environment and home folder in place of those of the user who runs the tests.
fn login_script(machine: &Machine, login: &Login) -> String {
    let machine = login.path.as_ref().map_or_else(|| machine.clone(), |path| machine.with("PATH", path));
    let variables: Vec<_> = machine.environment.iter().map(|(name, value)| quote(format!("{name}={value}"))).collect();
    let shell = quote(find_program(login.shell).expect("the login shell"));
    format!(
        "cd {} || exit\nprintf %s {}\nexec env -i {} SHELL={shell} {shell} -c \"$SSH_ORIGINAL_COMMAND\"\n",
        quote(&machine.home),
        quote(login.noise),
        variables.join(" "),
    )
}

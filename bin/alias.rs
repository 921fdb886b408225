//! An executable that stands for one command. It starts the program itself, so that is built and shipped only once.

use std::{
    env,
    os::unix::process::CommandExt,
    process::{Command, ExitCode},
};

const PROGRAM: &str = "git-handoff";

pub fn run(command: &str) -> ExitCode {
    let beside = env::current_exe().and_then(|own| own.canonicalize()).map(|own| own.with_file_name(PROGRAM));
    let program = beside.ok().filter(|program| program.exists()).unwrap_or(PROGRAM.into());
    let error = Command::new(&program).arg(command).args(env::args_os().skip(1)).exec();
    eprintln!("error: cannot start {}: {error}", program.display());
    ExitCode::FAILURE
}

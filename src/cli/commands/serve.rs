use std::{fs::File, os::fd::AsFd, time::Duration};

use anyhow::Result;

use crate::{
    cli::output::Outcome,
    flow::serve::serve,
    route::machine::link::{Link, PROTOCOL},
};

/// The other end of a connection, on standard input and output
#[derive(clap::Args, Default)]
pub struct Serve {
    /// Only print the version of the protocol
    #[arg(long)]
    protocol: bool,
}

impl Serve {
    pub fn run(self) -> Result<Outcome> {
        if self.protocol {
            return Ok(Outcome::new(serde_json::json!({ "protocol": PROTOCOL }), vec![PROTOCOL.to_string()]));
        }
        // Not through the standard handles, which buffer by lines.
        let (input, output) =
            (std::io::stdin().as_fd().try_clone_to_owned()?, std::io::stdout().as_fd().try_clone_to_owned()?);
        #[cfg(target_os = "linux")]
        let _ = rustix::pipe::fcntl_setpipe_size(&input, 1 << 20);
        let mut link = Link::new(File::from(input), File::from(output), Duration::from_secs(60));
        let served = serve(&mut link);
        link.close();
        served.map(|()| Outcome::default())
    }
}

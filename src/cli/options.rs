//! The options that the commands which ask no question share.

#[derive(clap::Args)]
pub struct Unasking {
    /// Say what would happen, and change nothing
    #[arg(short = 'n', long)]
    pub dry_run: bool,
    /// It asks nothing, but scripts pass this to every command
    #[arg(short, long, hide = true)]
    yes: bool,
}

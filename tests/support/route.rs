//! One handoff, by any route.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Machine, Output, quote};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// The sender dials the receiver, at a local path.
    Push,
    /// The receiver dials the sender, at a local path.
    Pull,
    /// Through the remote `origin`.
    Relay,
    File,
}

impl Route {
    pub const ALL: [Self; 4] = [Self::Push, Self::Pull, Self::Relay, Self::File];

    /// Readies a handoff, sharing the key if the route needs one.
    #[track_caller]
    pub fn between(self, from: &Machine, to: &Machine) -> Handoff {
        static FILES: AtomicUsize = AtomicUsize::new(0);
        let place = match self {
            Self::Push => quote(&to.folder),
            Self::Pull => quote(&from.folder),
            Self::Relay => "origin".into(),
            Self::File => quote(from.world().join(format!("{}.bundle", FILES.fetch_add(1, Ordering::Relaxed)))),
        };
        if self.rests() {
            from.share_key_with(to);
        }
        Handoff { route: self, from: from.clone(), to: to.clone(), place, sending: "".into(), landing: "".into() }
    }

    /// Does a whole handoff, which must succeed.
    #[track_caller]
    pub fn hand(self, from: &Machine, to: &Machine) -> Output {
        self.between(from, to).run().done().clone()
    }

    /// Whether the handoff rests somewhere between a `push` and a `pull`.
    pub fn rests(self) -> bool {
        matches!(self, Self::Relay | Self::File)
    }
}

#[derive(Clone)]
pub struct Handoff {
    /// The `<where>` of its commands, quoted.
    pub place: String,
    route: Route,
    from: Machine,
    to: Machine,
    sending: String,
    landing: String,
}

impl Handoff {
    /// With options that say what travels.
    pub fn sending(&self, options: &str) -> Self {
        Self { sending: options.into(), ..self.clone() }
    }

    /// With options that say how it lands.
    pub fn landing(&self, options: &str) -> Self {
        Self { landing: options.into(), ..self.clone() }
    }

    /// The arguments of each `git handoff` that it takes, and who runs it.
    pub fn steps(&self) -> Vec<(&Machine, String)> {
        let Self { from, to, place, sending, landing, .. } = self;
        match self.route {
            Route::Push => vec![(from, format!("push {place} {sending} {landing}"))],
            Route::Pull => vec![(to, format!("pull {place} {sending} {landing}"))],
            _ => vec![(from, format!("push {place} {sending}")), (to, format!("pull {place} {landing}"))],
        }
    }

    /// Runs the first step, which is the one that scans the source.
    #[track_caller]
    pub fn send(&self) -> Output {
        let (machine, arguments) = self.steps().remove(0);
        machine.handoff(&arguments)
    }

    /// Runs all but the last step, which must succeed.
    #[track_caller]
    pub fn offer(&self) -> &Self {
        if self.route.rests() {
            self.send().done();
        }
        self
    }

    /// Runs the last step.
    #[track_caller]
    pub fn land(&self) -> Output {
        let (machine, arguments) = self.steps().pop().unwrap();
        machine.handoff(&arguments)
    }

    #[track_caller]
    pub fn run(&self) -> Output {
        self.offer().land()
    }

    /// Does the whole handoff, which must succeed, and gives the sender's report.
    #[track_caller]
    pub fn complete(&self) -> Output {
        let report = self.send().done().clone();
        if self.route.rests() {
            self.land().done();
        }
        report
    }
}

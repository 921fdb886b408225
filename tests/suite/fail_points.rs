//! The program is stopped at each durable write, rename and message in turn.

use rustix::process::Signal;

use crate::support::{Machine, Route, World, assert_holder};

const CHANGES: &str = "save t $HOME; echo $HOME >b.txt; git add b.txt; edit a.txt 1 \"$(basename $HOME)\"";

/// Runs `attempt` at point 1, 2, 3... of each step of a handoff of `topic`, until it says that there is no such point.
/// After each, at most one clone can commit, the same command finishes, and both checkouts are right.
fn sweep(route: Route, coming_home: bool, attempt: impl Fn(&Machine, usize, &str) -> Option<String>) {
    let world = World::new();
    let World { laptop, desk, .. } = &world;
    laptop.sh(&format!("git checkout -qb topic; {CHANGES}; rm c.txt; echo x >notes"));
    let (from, to) = if coming_home { (desk, laptop) } else { (laptop, desk) };
    if coming_home {
        route.hand(laptop, desk);
        desk.sh(&format!("{CHANGES}; rm notes; mkdir notes; echo x >notes/inner"));
    }
    let handoff = route.between(from, to);
    let (sent, work, steps) = (from.view(), from.work(), handoff.steps());

    for (step, (machine, arguments)) in steps.iter().enumerate() {
        world.save();
        for n in 1.. {
            let Some(point) = attempt(machine, n, arguments) else {
                assert!(n > 1, "{arguments} reached no fail point");
                // That attempt met no fault, so the world is ready for the next step.
                break;
            };
            println!("{}: {arguments}: point {n}, {point}", machine.name);
            assert!(!(from.can_commit_on("topic") && to.can_commit_on("topic")), "two holders");
            machine.handoff(arguments).finished();
            for (machine, arguments) in &steps[step + 1..] {
                machine.handoff(arguments).done();
            }
            assert_eq!(to.view(), sent);
            assert_eq!(from.work(), work);
            assert_holder(to, from);
            assert_eq!(to.sh("find $laptop/.git $desk/.git -name '*.lock' ! -path '*/.git/handoff/*'"), "");
            world.restore();
        }
    }
}

fn fail(route: Route, coming_home: bool, side: &str, how: &str) {
    sweep(route, coming_home, |machine, n, arguments| {
        if how == "interrupt" {
            let paused = machine.handoff_paused_at(side, n, arguments)?;
            let point = paused.point.clone();
            paused.signal(Signal::INT);
            paused.resume().outcome_in(&["done", "failed", "unknown"]);
            return Some(point);
        }
        let (output, point) = machine.handoff_failing_at(&format!("{side}:{n}:{how}"), arguments);
        if point.is_none() {
            output.done();
        } else if (side, how) != ("main", "kill") {
            output.outcome_in(&["done", "failed", "blocked", "unknown"]);
        }
        point
    });
}

macro_rules! sweeps {
    ($($name:ident: $route:ident, $side:literal, $how:literal;)*) => {$(
        mod $name {
            #[test]
            fn going_out() {
                super::fail(super::Route::$route, false, $side, $how);
            }

            #[test]
            fn coming_home() {
                super::fail(super::Route::$route, true, $side, $how);
            }
        }
    )*};
}

sweeps! {
    push_killed: Push, "main", "kill";
    push_disk_full: Push, "main", "full";
    push_interrupted: Push, "main", "interrupt";
    push_server_killed: Push, "serve", "kill";
    push_server_disk_full: Push, "serve", "full";
    pull_killed: Pull, "main", "kill";
    pull_disk_full: Pull, "main", "full";
    pull_interrupted: Pull, "main", "interrupt";
    pull_server_killed: Pull, "serve", "kill";
    pull_server_disk_full: Pull, "serve", "full";
    relay_killed: Relay, "main", "kill";
    relay_disk_full: Relay, "main", "full";
    file_killed: File, "main", "kill";
    file_disk_full: File, "main", "full";
}

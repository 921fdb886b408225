//! The sandbox `box`, whose instances are bubblewrap jails with a home folder each and no network.

use crate::support::{Machine, World, path_without_product, product_folder, quote};

/// Of the world, an instance sees only its own home, the programs, `shared` and, unless it is hidden, the forge.
const CONNECT: &str = r#"exec bwrap --unshare-user --unshare-net --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp \
    --ro-bind "$PRODUCT" "$PRODUCT" --tmpfs "$world" --ro-bind-try "$world/forge" "$world/forge" \
    --ro-bind "$world/bin" "$world/bin" --bind "$world/shared" "$world/shared" \
    --bind "$world/boxes/$ID" "$world/boxes/$ID" --chdir / \
    --clearenv --setenv HOME "$world/boxes/$ID" --setenv PATH "$INSIDE_PATH" sh -c "$CMD""#;
const CREATE: &str = r#"grep -q "$ID" "$laptop/.git/handoff/state.json" && echo create >>"$world/calls" &&
    mkdir "$world/boxes/$ID" && cp ~/.gitconfig "$world/boxes/$ID""#;
const DESTROY: &str = r#"echo "destroy $(grep -c receipt "$laptop/.git/handoff/state.json")" >>"$world/calls"
    rm -rf "$world/boxes/${ID:?}""#;

pub fn has_bubblewrap() -> bool {
    let arguments = "--unshare-user --unshare-net --ro-bind / / --dev /dev --proc /proc --clearenv true".split(' ');
    std::process::Command::new("bwrap").args(arguments).output().is_ok_and(|ran| ran.status.success())
}

/// The laptop is on `topic`, with a commit and an edit. Instances find the program on their PATH.
pub fn with_sandbox(mut world: World) -> World {
    let product = product_folder().to_str().unwrap();
    world.laptop = world.laptop.with("PRODUCT", product).with("INSIDE_PATH", &world.laptop.environment["PATH"]);
    for (key, command) in [("create", CREATE), ("connect", CONNECT), ("destroy", DESTROY)] {
        world.laptop.set_sandbox(key, command);
    }
    world.laptop.sh("mkdir $world/boxes $world/shared; touch $world/calls
        git checkout -qb topic; save t 1; echo work >b.txt; echo new >notes");
    world
}

impl Machine {
    pub fn set_sandbox(&self, key: &str, value: &str) {
        self.git(&format!("config handoff.sandbox.box.{key} {}", quote(value)));
    }

    pub fn with_bare_instances(&self) -> Self {
        self.with("INSIDE_PATH", path_without_product())
    }

    /// The instances that exist.
    pub fn boxes(&self) -> Vec<String> {
        self.sh("ls $world/boxes").lines().map(String::from).collect()
    }

    /// A shell in the checkout of the only instance.
    #[track_caller]
    pub fn inside(&self) -> Self {
        let [id] = &self.boxes()[..] else { panic!("expected one instance: {:?}", self.boxes()) };
        let mut inside = self.with("HOME", &format!("{}/boxes/{id}", self.world().display()));
        inside.folder = self.world().join(format!("boxes/{id}/src/app"));
        inside
    }

    /// Each `create`, and each `destroy` with the number of receipts that were on disk.
    pub fn calls(&self) -> String {
        self.sh("cat $world/calls").replace('\n', ", ")
    }

    /// The states of the instances that `status` lists.
    pub fn survivors(&self) -> Vec<String> {
        let status = self.handoff("status").done().json();
        status["sandboxes"].as_array().unwrap().iter().map(|one| one["state"].as_str().unwrap().into()).collect()
    }
}

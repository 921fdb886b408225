//! Visits every state that custody can reach within a number of handoffs, using the product's own transitions.
//!
//! `GIT_HANDOFF_MODEL_HANDOFFS=3 cargo test --release --test model -- --nocapture` goes deeper than the default.

mod steps;
mod world;

use std::{collections::HashMap, rc::Rc};

use steps::{Mutation, Rules, Step};
use world::World;

#[derive(Debug, PartialEq)]
enum Flaw {
    TwoHolders,
    /// No commands, short of `release --force`, lead to a state in which one clone can work.
    DeadEnd,
}

struct Visited {
    /// The shortest way here.
    from: Option<(usize, Step)>,
    /// The states from which a person can get here.
    chosen_from: Vec<usize>,
}

fn trace(visited: &[Visited], end: usize) -> String {
    let way = std::iter::successors(visited[end].from, |(before, _)| visited[*before].from);
    let mut lines: Vec<String> = way.map(|(_, step)| format!("\n  clone {}: {}", step.clone, step.what)).collect();
    lines.reverse();
    lines.concat()
}

/// The numbers of states and of steps, or a flaw and the shortest way to it.
fn search(rules: Rules) -> Result<(usize, usize), (Flaw, String)> {
    let mut worlds = vec![Rc::new(World::first())];
    let mut places = HashMap::from([(worlds[0].clone(), 0)]);
    let mut visited = vec![Visited { from: None, chosen_from: Vec::new() }];
    let (mut at, mut step_count) = (0, 0);
    while let Some(world) = worlds.get(at).cloned() {
        if world.holders() > 1 {
            return Err((Flaw::TwoHolders, trace(&visited, at)));
        }
        for (step, next) in steps::after(&world, rules).into_iter().filter(|(_, next)| *next != *world) {
            step_count += 1;
            let place = *places.entry(Rc::new(next)).or_insert_with_key(|next| {
                worlds.push(next.clone());
                visited.push(Visited { from: Some((at, step)), chosen_from: Vec::new() });
                worlds.len() - 1
            });
            visited[place].chosen_from.extend(step.is_chosen.then_some(at));
        }
        at += 1;
    }

    let mut has_way_out: Vec<bool> = worlds.iter().map(|world| world.is_at_rest() || world.needs_force).collect();
    let mut pending: Vec<usize> = (0..worlds.len()).filter(|at| has_way_out[*at]).collect();
    while let Some(at) = pending.pop() {
        pending
            .extend(visited[at].chosen_from.iter().filter(|from| !std::mem::replace(&mut has_way_out[**from], true)));
    }
    match has_way_out.iter().position(|has| !has) {
        Some(stuck) => Err((Flaw::DeadEnd, trace(&visited, stuck))),
        None => Ok((worlds.len(), step_count)),
    }
}

#[test]
fn there_is_never_a_second_holder_and_always_a_way_on() {
    let handoffs = std::env::var("GIT_HANDOFF_MODEL_HANDOFFS").map_or(2, |count| count.parse().expect("a number"));
    match search(Rules { handoffs, mutation: None }) {
        Ok((states, steps)) => println!("{handoffs} handoffs: {states} states, {steps} steps"),
        Err((flaw, trace)) => panic!("{flaw:?} after{trace}"),
    }
}

#[test]
fn the_check_finds_mistakes() {
    for (mutation, handoffs, expected) in [
        (Mutation::RefusalIsNotWritten, 1, Flaw::TwoHolders),
        (Mutation::ClaimsShareANonce, 1, Flaw::TwoHolders),
        (Mutation::UndoIgnoresCustody, 2, Flaw::TwoHolders),
        (Mutation::ClaimIsNotResumed, 1, Flaw::DeadEnd),
    ] {
        let (flaw, trace) = search(Rules { handoffs, mutation: Some(mutation) }).expect_err("a flaw");
        println!("{mutation:?}: {flaw:?} after{trace}");
        assert_eq!(flaw, expected, "{mutation:?}");
    }
}

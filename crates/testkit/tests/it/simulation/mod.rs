//! Seeded histories of random configurations, edits, failures and crashes.
//!
//! `PLUMB_SIMULATION_HISTORIES` sets how many run, and `PLUMB_SIMULATION_SEED` the first seed.

mod guards;
mod history;
mod invariants;
mod model;
mod scope;
mod script;
mod shrink;
mod source;
mod split;
mod split_source;
mod triggers;

use self::history::{SITUATIONS, play_script};
use self::script::Script;

const DEFAULT_HISTORIES: u64 = 200;
/// Shrinking takes long, so only so many failures are reported in full.
const MAX_REPORTED_FAILURES: usize = 3;

fn read_setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect(name))
}

/// A dependency is reversed, and crashes leave deposed objects at both of its ends.
#[test]
fn deposed_objects_that_record_each_other_go_in_order() {
    assert_eq!(play_script(&Script::plain(2432)).check_result, Ok(()));
}

/// After reversed dependencies and failed applies, three deposed objects record a cycle.
#[test]
fn a_cycle_of_deposed_objects_is_broken_where_no_id_shows_a_use() {
    assert_eq!(play_script(&Script::without_rules(5841)).check_result, Ok(()));
}

/// Each seed found a fault in rolls: a stale module argument (481), a repeated replacement that a
/// later batch uses (489, 627), a deletion that outlasted a failure (705), a deferred pool (723), a
/// missing instance (838) and a destroy after a reversed dependency (2072).
#[test]
fn rolls_satisfy_all_invariants() {
    for seed in [481, 489, 627, 705, 723, 838, 2072] {
        assert_eq!(play_script(&Script::random(seed)).check_result, Ok(()), "seed {seed}");
    }
}

/// An object that is planned at another time than its user must still outlive it. The user is in a
/// deferred pool (379), in a deferred block that a roll postpones (3995, 4810) or in a later batch
/// (8744, 9408). An instance that is planned again keeps the order of its first plan (668).
#[test]
fn objects_outlive_their_users_in_later_batches() {
    for seed in [379, 668, 3995, 4810, 8744, 9408] {
        assert_eq!(play_script(&Script::random(seed)).check_result, Ok(()), "seed {seed}");
    }
}

/// A dependency is reversed while `-no-destroy` holds one end, so both ends record each other.
#[test]
fn an_id_decides_between_objects_that_record_each_other() {
    assert_eq!(play_script(&Script::random(5207)).check_result, Ok(()));
}

#[test]
fn histories_satisfy_all_invariants() {
    let histories = read_setting("PLUMB_SIMULATION_HISTORIES").unwrap_or(DEFAULT_HISTORIES);
    let first = read_setting("PLUMB_SIMULATION_SEED").unwrap_or(0);
    let mut situation_counts = [0; SITUATIONS.len()];
    let mut failures = Vec::new();
    for seed in first..first + histories {
        let result = play_script(&Script::random(seed));
        situation_counts
            .iter_mut()
            .zip(result.situation_counts)
            .for_each(|(total, count)| *total += count);
        if let Err(violation) = result.check_result {
            println!("seed {seed}: {violation}");
            failures.push((shrink::classify_failure(&violation), seed));
        }
    }
    println!("{:?}", Vec::from_iter(SITUATIONS.iter().zip(situation_counts)));
    let count = failures.len();
    failures.sort();
    failures.dedup_by(|a, b| a.0 == b.0);
    for (kind, seed) in failures.iter().take(MAX_REPORTED_FAILURES) {
        let result = play_script(&shrink::shrink(Script::random(*seed), kind));
        println!("\nseed {seed}, shrunk:\n{}{:?}", result.log, result.check_result);
    }
    assert_eq!(count, 0, "histories that violated an invariant");
    assert!(
        histories < DEFAULT_HISTORIES || !situation_counts.contains(&0),
        "some situation never came up"
    );
}

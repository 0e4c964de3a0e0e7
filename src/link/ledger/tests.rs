use bindery_api::status::Flow;
use k8s_openapi::api::core::v1::ConfigMap;

use super::*;
use crate::{
    decide::{Health, Repair, Sources},
    object::Kind,
};

fn key(name: &str) -> Key {
    Arc::new(TypeId::new(Flow::Export, &Kind::of::<ConfigMap>(), Sources::InConsumer))
        .key(Place::new("team", name))
}

/// The copy drifts at `now`, and is repaired as soon as the ledger allows. Returns how long that took.
fn repair(ledger: &mut Ledger, key: &Key, now: &mut Instant) -> Duration {
    ledger.copy_changed(key, Version::default(), *now);
    let wait = ledger.next_due(*now).unwrap() - *now;
    assert!(wait.is_zero() || ledger.take(*now).is_none());
    *now += wait;
    assert_eq!(ledger.take(*now).unwrap().key, *key);
    let earlier = ledger.get(key).and_then(|entry| entry.fight.as_deref());
    let fight = Some(Box::new(Fight::after(earlier, Repair::default(), "digest", *now)));
    ledger.finish(key, Outcome { fight, ..Verdict::Synced(Health::Ready).into() }, false, *now);
    wait
}

#[test]
fn repairs_back_off_once_there_are_more_than_five_in_a_row_and_start_afresh_after_a_lull() {
    let (mut ledger, mut now, contested) = (Ledger::default(), Instant::now(), key("contested"));
    let waits: Vec<_> = (0..20).map(|_| repair(&mut ledger, &contested, &mut now)).collect();
    assert_eq!(waits[..6], [Duration::ZERO; 6]);
    assert!(waits[5..15].is_sorted_by(|earlier, later| earlier < later), "{waits:?}");
    let longest = Duration::from_mins(2)..=Duration::from_mins(3);
    assert!(waits[15..].iter().all(|wait| longest.contains(wait)), "{waits:?}");
    assert_eq!(repair(&mut ledger, &key("other"), &mut now), Duration::ZERO);

    now += Duration::from_mins(4);
    let waits = [(); 6].map(|()| repair(&mut ledger, &contested, &mut now));
    assert_eq!(waits, [Duration::ZERO; 6]);
}

#[test]
fn a_change_of_the_source_does_not_wait_behind_a_repair() {
    let (mut ledger, mut now, contested) = (Ledger::default(), Instant::now(), key("contested"));
    for _ in 0..10 {
        repair(&mut ledger, &contested, &mut now);
    }
    ledger.copy_changed(&contested, Version::default(), now);
    assert!(ledger.take(now).is_none());

    ledger.source_changed(&contested, &Meta::default(), now);
    assert_eq!(ledger.take(now).unwrap().key, contested);
    assert_eq!(ledger.next_due(now), None, "the repair is done with the change");
}

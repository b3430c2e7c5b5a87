//! A leader retains its lease during a slow cycle, and loses it during one that has hung.

use std::{sync::mpsc, thread, time::Duration};

use futures_util::FutureExt;

use super::fixture::WriterFixture;
use crate::{
    error::Error,
    gateway::{
        Role,
        writer::{HUNG_CYCLE_TIMEOUT, LeaseRenewer},
    },
    store::Store,
};

/// Two steps exceed the lease duration.
const FOLLOWER_STEP: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(20);
const MAX_POLLS: usize = 1500;

fn is_leader(replica: &WriterFixture) -> bool {
    replica.gateway.get_snapshot().role == Role::Leader
}

/// Returns whether the heartbeat count changes before a timeout.
fn wait_for_heartbeat(store: &mut Store) -> bool {
    let initial_count = store.get_leadership().unwrap().heartbeat_count;
    (0..MAX_POLLS).any(|_| {
        thread::sleep(POLL_INTERVAL);
        store.get_leadership().unwrap().heartbeat_count != initial_count
    })
}

#[test]
fn leader_retains_its_lease_while_a_command_exceeds_the_lease_duration() {
    let [mut leader, mut follower] = WriterFixture::create_replicas();
    let mut store = Store::open_reader(&*leader.database).unwrap();
    let (finish_sender, finish_receiver) = mpsc::channel::<()>();
    let response = leader.gateway.run_command(move |batch| {
        finish_receiver.recv().ok();
        batch.scheduler.set_pause("root", Some("test".into()))
    });

    thread::scope(|scope| {
        let _finish_sender = finish_sender;
        scope.spawn(|| leader.run_cycles(1));
        for _ in 0..3 {
            assert!(wait_for_heartbeat(&mut store));
            follower.try_run_cycle(FOLLOWER_STEP).unwrap();
            assert!(!is_leader(&follower));
        }
    });

    assert!(matches!(response.now_or_never(), Some(Ok(_))));
    assert!(is_leader(&leader));
}

#[test]
fn follower_takes_over_once_a_cycle_exceeds_the_timeout() {
    let [mut leader, mut follower] = WriterFixture::create_replicas();
    let mut store = Store::open_reader(&*leader.database).unwrap();
    let epoch = store.get_leadership().unwrap().epoch;
    let mut renewer = LeaseRenewer::new(leader.database.clone(), epoch);

    let mut cycle_duration = Duration::ZERO;
    while !is_leader(&follower) && cycle_duration < 2 * HUNG_CYCLE_TIMEOUT {
        cycle_duration += FOLLOWER_STEP;
        renewer.renew_if_slow(cycle_duration).unwrap();
        follower.try_run_cycle(FOLLOWER_STEP).unwrap();
    }

    assert_eq!(cycle_duration, HUNG_CYCLE_TIMEOUT + FOLLOWER_STEP);
    let replaced_error = Err(Error::Unavailable("another replica has taken over".into()));
    assert_eq!(renewer.renew_if_slow(FOLLOWER_STEP), replaced_error);
    assert_eq!(leader.try_run_cycle(FOLLOWER_STEP), replaced_error);
}

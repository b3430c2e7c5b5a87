//! A command runs once, and its result is preserved across ResourceManager failures.

use nix::sys::signal::Signal;
use schedgate::pb::{EndReason, JobState};

use super::container::{MasterFixture, WAIT_FOR_RELEASE};

#[tokio::test]
async fn master_registers_again_after_a_failover_with_its_new_token() {
    let fixture = MasterFixture::start().await;
    let scheduler = &fixture.scheduler;
    scheduler.with_state(|state| {
        state.drops_registration_response = true;
        state.next_key_id = Some(1);
    });
    let command = format!("echo started; {WAIT_FOR_RELEASE}");
    let mut container = fixture.start_container(&command).await;

    // The second heartbeat proves that the master has received the first one's response.
    scheduler
        .wait_until(|state| state.response_id >= Some(2))
        .await;
    scheduler.with_state(|state| state.restart(Some(1)));
    scheduler
        .wait_until(|state| state.response_id >= Some(1))
        .await;
    container.release_command();
    let job = fixture.finish_container(&mut container).await;

    assert_eq!(job.state(), JobState::Succeeded, "{job:?}");
    assert_eq!(fixture.get_output(&job).await.output, "started\n");
}

#[tokio::test]
async fn result_is_reported_once_the_resource_manager_recovers() {
    let fixture = MasterFixture::start().await;
    let scheduler = &fixture.scheduler;
    let command = format!("echo $$ >pids; {WAIT_FOR_RELEASE}; echo finished; exit 3");
    let mut container = fixture.start_container(&command).await;
    container.wait_for_line("pids").await;

    scheduler.with_state(|state| state.restart(None));
    container.release_command();
    container.wait_for_process_exits().await;
    let connection_count = scheduler.with_state(|state| state.connection_count);
    scheduler
        .wait_until(|state| state.connection_count > connection_count + 2)
        .await;
    scheduler.with_state(|state| state.restart(Some(0)));
    let job = fixture.finish_container(&mut container).await;

    assert_eq!((job.state(), job.exit_code), (JobState::Failed, Some(3)));
    assert_eq!(fixture.get_output(&job).await.output, "finished\n");
}

#[tokio::test]
async fn master_that_cannot_unregister_exits_with_the_status_of_the_command() {
    for (exit_code, expected_state) in [(0, JobState::Succeeded), (127, JobState::Failed)] {
        let fixture = MasterFixture::start().await;
        let command = format!("echo $$ >pids; {WAIT_FOR_RELEASE}; exit {exit_code}");
        let mut container = fixture.start_container(&command).await;
        container.wait_for_line("pids").await;

        fixture.scheduler.with_state(|state| state.restart(None));
        container.release_command();
        container.wait_for_process_exits().await;
        container.send_signal(Signal::SIGTERM);
        let job = fixture.finish_container(&mut container).await;

        assert_eq!(job.state(), expected_state, "{job:?}");
        assert_eq!(job.exit_code, Some(exit_code), "{job:?}");
    }
}

#[tokio::test]
async fn command_is_stopped_when_its_attempt_has_ended() {
    let fixture = MasterFixture::start().await;
    let mut container = fixture.start_container("echo $$ >pids; sleep 600").await;
    container.wait_for_line("pids").await;

    let scheduler = &fixture.scheduler;
    scheduler.with_state(|state| state.is_attempt_ended = true);
    let job = fixture.finish_container(&mut container).await;

    assert_eq!(job.state(), JobState::Failed, "{job:?}");
    container.wait_for_process_exits().await;
}

#[tokio::test]
async fn command_does_not_start_if_the_token_is_rejected() {
    let fixture = MasterFixture::start().await;
    fixture.scheduler.with_state(|state| state.key_id = 1);

    let mut container = fixture.start_container("touch started").await;
    let job = fixture.finish_container(&mut container).await;

    assert_eq!(job.end_reason(), EndReason::StartFailed, "{job:?}");
    assert!(job.diagnostics.contains("scheduler_addresses"), "{job:?}");
    assert!(!container.get_path("started").exists());
}

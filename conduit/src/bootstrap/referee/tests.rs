use super::*;

const NOW: Duration = Duration::ZERO;

fn joined(ranks: u32) -> Referee {
    let mut referee = Referee::new(ranks, None);
    (0..ranks).for_each(|rank| referee.hear(NOW, rank, Some(Message::Join { version: VERSION })));
    referee
}

/// Lets time pass while every rank ignores all but SIGKILL. Returns the verdict and when it came.
fn play_out(mut referee: Referee) -> (Verdict, Duration) {
    let mut now = NOW;
    while referee.outcome().is_none() {
        now = referee.deadline().expect("the job would hang");
        referee.tick(now);
        for order in std::mem::take(&mut referee.orders) {
            if let Order::Signal(rank, libc::SIGKILL) = order {
                referee.bury(now, rank, Fate::Killed(libc::SIGKILL));
            }
        }
    }
    (referee.outcome().unwrap(), now)
}

#[test]
fn a_death_is_blamed_on_the_dead_rank_even_if_a_peer_notices_first() {
    let mut referee = joined(3);
    referee.hear(NOW, 0, Some(Message::Lost("rank 0 lost rank 2".into())));
    referee.bury(NOW, 0, Fate::Exited(1));
    referee.bury(NOW, 2, Fate::Killed(libc::SIGSEGV));
    assert_eq!(play_out(referee).0, failure(139, "rank 2 was killed by signal 11 (SIGSEGV)".into()));
}

#[test]
fn so_is_a_death_under_a_wrapper() {
    let mut referee = joined(3);
    referee.hear(NOW, 0, Some(Message::Lost("rank 0 lost rank 2".into())));
    [2, 0].into_iter().for_each(|rank| referee.lifeline_closed(NOW, rank));
    assert!(play_out(referee).0.message.unwrap().starts_with("rank 2 ended"));
}

#[test]
fn a_rank_that_has_lost_a_peer_still_learns_of_a_signal() {
    let mut referee = joined(2);
    referee.hear(NOW, 1, Some(Message::Lost("rank 1 lost rank 0".into())));
    referee.interrupted(NOW, libc::SIGTERM);
    referee.tick(NOW);
    let is_told = |order: &Order| matches!(order, Order::Tell(1, Message::Terminate { by_signal: true }));
    assert!(referee.orders.iter().any(is_told));
}

#[test]
fn a_loss_with_no_cause_ends_the_job_within_a_second() {
    for ranks in [1, 2] {
        let mut referee = joined(ranks);
        referee.hear(NOW, 0, Some(Message::Lost("cut off".into())));
        referee.bury(NOW, 0, Fate::Exited(1));
        let (verdict, when) = play_out(referee);
        assert!(verdict == failure(1, "cut off".into()) && when < Duration::from_secs(1));
    }
}

#[test]
fn the_first_failure_stands_and_stubborn_ranks_are_gone_within_a_second() {
    let mut referee = joined(3);
    referee.bury(NOW, 1, Fate::Exited(7));
    referee.hear(NOW, 0, Some(Message::Fail("later".into())));
    let (verdict, when) = play_out(referee);
    assert!(verdict.status == 7 && when < Duration::from_secs(1));
}

#[test]
fn an_error_after_finalizing_lets_the_others_finish() {
    let mut referee = joined(2);
    (0..2).for_each(|rank| referee.hear(NOW, rank, Some(Message::Finalized)));
    referee.bury(NOW, 0, Fate::Exited(3));
    assert_eq!((referee.deadline(), referee.outcome()), (None, None));
    referee.bury(NOW, 1, Fate::Exited(4));
    assert_eq!(referee.outcome().unwrap().status, 3);
}

/// For ten seconds the `waiters` report every 100 ms, and all answer with their accounts. Returns the first verdict.
fn after_rank_2_departs(
    report: impl Fn(u32) -> Message,
    waiters: &[Rank],
    accounts: [&str; 3],
) -> Option<(String, u32)> {
    let mut referee = joined(3);
    referee.hear(NOW, 2, Some(Message::Finalizing));
    (100u32..10_000).step_by(100).find_map(|millis| {
        let now = Duration::from_millis(millis.into());
        waiters.iter().for_each(|&rank| referee.hear(now, rank, Some(report(millis))));
        for order in std::mem::take(&mut referee.orders) {
            if let Order::Tell(rank, Message::Explain) = order
                && accounts[rank as usize] != "silent"
            {
                referee.hear(now, rank, Some(Message::Account(accounts[rank as usize].into())));
            }
        }
        referee.tick(now);
        Some((referee.ending()?.message?, millis))
    })
}

#[test]
fn a_standstill_needs_all_others_to_wait_with_nothing_on_its_way() {
    let (idle, waiting) = (|millis| Message::Idle { millis }, "waiting for x");
    let (message, millis) = after_rank_2_departs(idle, &[0, 1], [waiting, waiting, ""]).unwrap();
    let lines = "rank 2 is finalizing, while rank 0 waits for it in vain\n  rank 2: finalizing\n  ranks 0-1: waiting for x";
    assert!(message == lines && millis <= 500, "{message} {millis}");
    assert_eq!(after_rank_2_departs(idle, &[0], [waiting, waiting, ""]), None);
    assert_eq!(after_rank_2_departs(|_| idle(250), &[0, 1], [waiting, waiting, "\ttransit 0 1000"]), None);
    assert_eq!(after_rank_2_departs(idle, &[0, 1], [waiting, waiting, "\ttransit 1 0"]), None);
    assert_eq!(after_rank_2_departs(idle, &[0, 1], [waiting, waiting, "silent"]), None);
    assert!(after_rank_2_departs(idle, &[0, 1], [waiting, waiting, "\ttransit 0 3000"]).unwrap().1 > 3000);
    assert!(after_rank_2_departs(idle, &[0, 1], ["silent"; 3]).is_some());
}

#[test]
fn a_collective_or_a_lock_is_awaited_in_vain_only_if_the_departed_rank_is_to_blame() {
    let is_vain =
        |own, theirs| after_rank_2_departs(|_| Message::Suspicious, &[0], [own, "", theirs]).is_some();
    let in_barrier = "in a barrier\tcollective 0 1 3 4\n\tteam 0 1 3 5";
    assert!(is_vain(in_barrier, "\tteam 0 1 3 4"));
    assert!(!is_vain(in_barrier, "\tteam 0 1 3 5") && !is_vain(in_barrier, ""));
    assert!(!is_vain(in_barrier, "\tteam 0 1 3 4\n\tteam 0 1 3 5"));
    assert!(is_vain("a lock\tbehind 2", "\ttransit 0 0"));
    assert!(!is_vain("a lock\tbehind 2", "\ttransit 1 0") && !is_vain("a lock\tbehind 1", ""));
}

#[test]
fn another_protocol_version_is_reported_with_both_numbers() {
    let mut referee = Referee::new(1, None);
    referee.hear(NOW, 0, Some(Message::Join { version: 9 }));
    let message = play_out(referee).0.message.unwrap();
    assert!(message.contains("version 9") && message.contains(&format!("version {VERSION}")), "{message}");
}

const TIMEOUT: Duration = Duration::from_secs(2);

fn clients(ranks: u32) -> Referee {
    let (mut referee, millis) = (joined(ranks), TIMEOUT.as_millis() as u32);
    (0..ranks).for_each(|rank| referee.hear(NOW, rank, Some(Message::ExitTimeout { millis })));
    referee
}

fn next_step(referee: &mut Referee) -> (Duration, Vec<Order>) {
    let now = referee.deadline().unwrap();
    referee.tick(now);
    (now, std::mem::take(&mut referee.orders))
}

#[test]
fn clients_that_quit_together_leave_together_with_the_first_status_that_is_not_0() {
    let mut referee = clients(3);
    for (rank, status) in [(0, 0), (1, 5), (2, 6)] {
        assert_eq!(referee.orders, []);
        referee.hear(NOW, rank, Some(Message::Quit { status }));
    }
    assert_eq!(referee.orders, [0, 1, 2].map(|rank| Order::Tell(rank, Message::Release)));
    assert_eq!(play_out(referee).0, Verdict { status: 5, message: None });
}

#[test]
fn a_client_that_does_not_follow_is_asked_then_told_then_killed() {
    let mut referee = clients(2);
    referee.hear(NOW, 0, Some(Message::Quit { status: 0 }));
    let (ask, tell) = (Message::AskToQuit { by_signal: false }, Message::Terminate { by_signal: false });
    assert_eq!(next_step(&mut referee), (TIMEOUT, vec![Order::Tell(1, ask)]));
    let orders = vec![Order::Tell(0, Message::Release), Order::Tell(1, tell)];
    assert_eq!(next_step(&mut referee), (2 * TIMEOUT, orders));
    assert_eq!(play_out(referee), (Verdict::default(), 2 * TIMEOUT + KILL_AFTER_FAILURE));
}

#[test]
fn a_crash_spoils_a_good_exit_but_the_status_of_a_sigquit_handler_does_not() {
    let [mut crashing, mut asked] = [clients(2), clients(2)];
    for referee in [&mut crashing, &mut asked] {
        referee.hear(NOW, 0, Some(Message::Quit { status: 0 }));
    }
    crashing.bury(NOW, 1, Fate::Killed(libc::SIGSEGV));
    next_step(&mut asked);
    asked.hear(TIMEOUT, 1, Some(Message::Quit { status: 4 }));
    assert_eq!([crashing, asked].map(|referee| play_out(referee).0.status), [139, 0]);
}

#[test]
fn only_a_job_that_is_ending_well_waits_for_its_reader() {
    for (status, deadline) in [(0, 6 * TIMEOUT), (1, TIMEOUT)] {
        let mut referee = clients(2);
        referee.hear(NOW, 0, Some(Message::Quit { status }));
        referee.output_was_held_up(5 * TIMEOUT);
        assert_eq!(referee.deadline(), Some(deadline));
    }
}

#[test]
fn a_message_says_where_its_ranks_are() {
    let host = |rank| ["a", "b"].get(rank as usize).copied();
    assert_eq!(
        with_hosts("rank 1: lost rank 0, rank 1 and rank 7", host),
        "rank 1: lost rank 0, rank 1 and rank 7 (rank 1 is on b, rank 0 is on a)"
    );
    assert_eq!(with_hosts("no rank at all", host), "no rank at all");
}

//! Arbitrary bytes from a launcher that speaks PMI, and on the sockets between ranks and their referee.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use super::control::{Gathered, Message, split};
use super::foreign::pmi::Session;
use super::referee::{Fate, Referee};

const RANKS: u32 = 3;
/// So that the socket has room for every question that the answers can lead to.
const MOST_ANSWERS: usize = 3000;

pub fn pmi(answers: &[u8]) {
    let (mut launcher, socket) = UnixStream::pair().unwrap();
    launcher.write_all(&answers[..answers.len().min(MOST_ANSWERS)]).unwrap();
    launcher.shutdown(std::net::Shutdown::Write).unwrap();
    if let Ok(value) = Session::converse(socket.into()) {
        assert!(2 * value.len() <= answers.len());
    }
}

pub fn pmi_seeds() -> Vec<Vec<u8>> {
    let answers = "cmd=initack\ncmd=set size=2\ncmd=set rank=1\ncmd=set debug=0\ncmd=put_result rc=0 msg=success\n\
                   cmd=barrier_out\ncmd=get_result rc=0 value=01ff\ncmd=get_result value=a0.\n";
    vec![answers.into()]
}

/// Before each message, a byte says who sends it, and whether that rank then dies.
pub fn control(mut input: &[u8]) {
    if let Ok(gathered) = Gathered::unpack(input.into(), RANKS) {
        assert!(input.starts_with(&Gathered::pack((0..RANKS).map(|rank| gathered.of(rank).to_vec()))));
    }
    let (mut referee, mut now, mut is_gone) =
        (Referee::new(RANKS, None), Duration::ZERO, [false; RANKS as usize]);
    while let Some(&choice) = input.split_off_first()
        && split(input) != Ok(None)
    {
        let (rank, mut received) = (u32::from(choice & 3) % RANKS, input.to_vec());
        let message = Message::take(&mut received).ok().flatten();
        input = &input[input.len() - received.len()..];
        if let Some(message) = &message {
            assert_eq!(Message::take(&mut message.encode()).unwrap().as_ref(), Some(message));
        }
        if !is_gone[rank as usize] {
            referee.hear(now, rank, message);
            let fate = [Fate::Exited(0), Fate::Exited(3), Fate::Killed(9), Fate::Vanished]
                .get(usize::from(choice >> 4));
            is_gone[rank as usize] = fate.inspect(|&&fate| referee.bury(now, rank, fate)).is_some();
        }
        now += Duration::from_millis([0, 1, 300, 20_000][usize::from(choice >> 2 & 3)]);
        referee.tick(now);
    }
    (0..RANKS)
        .filter(|&rank| !is_gone[rank as usize])
        .for_each(|rank| referee.bury(now, rank, Fate::Exited(0)));
    assert!(referee.outcome().is_some(), "the job goes on without ranks");
}

pub fn control_seeds() -> Vec<Vec<u8>> {
    let join = Message::Join { version: super::control::VERSION };
    let from_all = |message: &Message| {
        (0..RANKS as u8).map(|rank| [vec![0xF0 | rank], message.encode()].concat()).collect::<Vec<_>>()
    };
    let job = [
        join,
        Message::Contribute(vec![1]),
        Message::Finalizing,
        Message::Contribute(Vec::new()),
        Message::Finalized,
    ];
    vec![job.iter().flat_map(from_all).flatten().collect(), Gathered::pack([vec![1], vec![], vec![2, 3]])]
}

//! Arbitrary bytes as a list of hosts, and between a launcher and its agent.

use super::Launch;
use super::crew::Event;
use super::remote::frame::{Assignment, Frame};
use crate::bootstrap::control::Message;

pub use super::hosts::fuzz as hosts;

pub fn host_seeds() -> Vec<Vec<u8>> {
    let file =
        "\x05\0me@a slots=2 max_slots=4 port=22 # one\r\n[fd00::2]:3\nn[08-10,3]x 2 binding=user:0,1\n";
    vec![file.into(), b"\0\x12a:2, b\tr[1-2]n[1]".into()]
}

pub fn agent(input: &[u8]) {
    let Ok(frames) = Frame::take_all(&mut input.to_vec()) else { return };
    let mut encoded = frames.iter().flat_map(Frame::encode).collect();
    assert_eq!(Frame::take_all(&mut encoded), Ok(frames));
}

pub fn agent_seeds() -> Vec<Vec<u8>> {
    let launch = Launch {
        arguments: vec!["a".into()],
        environment: vec![("A".into(), "b".into())],
        ..Launch::default()
    };
    let frames = [
        Frame::Assign(Box::new(Assignment { launch, size: 9, ranks: vec![2, 8], ..Assignment::default() })),
        Frame::Event(1, Event::Said(Some(Message::Contribute(vec![1])))),
        Frame::Written { len: 5, broken: [false, true] },
    ];
    frames.iter().map(Frame::encode).collect()
}

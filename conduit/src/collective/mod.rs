//! Collectives. Neighbours meet on a [`board`], and [`algorithms`] pass messages between the rest.
//!
//! Each is written once, as an `async` function, and there is no runtime. A caller that waits polls it once
//! and lets it block; otherwise it stands in its [`Seat`]'s queue, and is polled whenever the program polls.
//! Those that only read neighbours' segments are a [`meeting`] instead.

// Each module imports only those listed before it.
mod operator;

mod block;

mod algorithms;
#[cfg(test)]
mod scale_tests;

mod doubling;

mod bandwidth;

mod choice;

mod members;

mod signature;

mod board;

mod board_space;

mod post_office;

// These two refer to each other.
mod seat;
mod waiting;

mod post;

mod call;

mod at_once;

mod meeting;

mod on_board;

mod levels;

pub use at_once::AtOnce;
pub use block::{Block, Row, Scratch};
pub use board::SMALL;
pub use meeting::Shared;
pub use members::{Members, Stride};
pub use operator::{Elementwise, Operator, Reduction};
pub use post_office::PostOffice;
pub use seat::{Arrival, Commons, Seat, Turn};
pub use signature::{Kind, Signature};

//! The tests that there are.

use Flow::{OneWay, PingPong};
use Service::{Active, Add, CompareSwap, FetchAdd, Get, Put, Stream, Swap, Synchronous, Tagged};

use crate::failure::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Tagged,
    Synchronous,
    Stream,
    Active,
    Put,
    Get,
    Add,
    FetchAdd,
    Swap,
    CompareSwap,
}

impl Service {
    pub fn is_atomic(self) -> bool {
        matches!(self, Add | FetchAdd | Swap | CompareSwap)
    }

    pub fn is_one_sided(self) -> bool {
        self.is_atomic() || matches!(self, Put | Get)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// An iteration is a message each way.
    PingPong,
    /// An iteration is one operation of the client.
    OneWay,
}

#[derive(Debug)]
pub struct Test {
    pub name: &'static str,
    pub service: Service,
    pub flow: Flow,
    /// The default of `-O`.
    pub window: u64,
    pub title: &'static str,
}

impl Test {
    pub fn named(name: &str) -> Result<&'static Self> {
        TESTS.iter().find(|test| test.name == name).ok_or_else(|| {
            let problem =
                if TRANSPORT_TESTS.contains(&name) { "UCT tests are not supported" } else { "no such test" };
            format!("{problem}; choose from {}", TESTS.map(|test| test.name).join(", ")).into()
        })
    }

    /// Whether an iteration waits for the other side, so that its time is a latency and not an overhead.
    pub fn measures_latency(&self) -> bool {
        self.flow == PingPong || matches!(self.service, Get | FetchAdd | Swap | CompareSwap)
    }
}

const fn test(name: &'static str, service: Service, flow: Flow, window: u64, title: &'static str) -> Test {
    Test { name, service, flow, window, title }
}

const TESTS: [Test; 15] = [
    test("tag_lat", Tagged, PingPong, 1, "tag match latency"),
    test("tag_bw", Tagged, OneWay, 32, "tag match bandwidth"),
    test("tag_sync_lat", Synchronous, PingPong, 1, "tag sync match latency"),
    test("tag_sync_bw", Synchronous, OneWay, 32, "tag sync match bandwidth"),
    test("stream_lat", Stream, PingPong, 1, "stream latency"),
    test("stream_bw", Stream, OneWay, 1, "stream bandwidth"),
    test("ucp_am_lat", Active, PingPong, 1, "am latency"),
    test("ucp_am_bw", Active, OneWay, 32, "am bandwidth / message rate"),
    test("ucp_put_lat", Put, PingPong, 1, "put latency"),
    test("ucp_put_bw", Put, OneWay, 32, "put bandwidth"),
    test("ucp_get", Get, OneWay, 1, "get latency / bandwidth / message rate"),
    test("ucp_add", Add, OneWay, 1, "atomic add bandwidth / message rate"),
    test("ucp_fadd", FetchAdd, OneWay, 1, "atomic fetch-and-add latency / bandwidth / rate"),
    test("ucp_swap", Swap, OneWay, 1, "atomic swap latency / bandwidth / rate"),
    test("ucp_cswap", CompareSwap, OneWay, 1, "atomic compare-and-swap latency / bandwidth / rate"),
];

/// UCX's tests of its transport layer, which this crate does not make public.
const TRANSPORT_TESTS: [&str; 11] =
    ["am_lat", "put_lat", "add_lat", "get", "fadd", "swap", "cswap", "am_bw", "put_bw", "get_bw", "add_mr"];

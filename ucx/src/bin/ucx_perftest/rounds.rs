//! The timed loops. They do what UCX's tool does, step for step, so that the figures can be compared.

use std::ops::Range;
use std::sync::Barrier;
use std::time::{Duration, Instant};

use crate::catalogue::Flow;
use crate::failure::Result;
use crate::meter::{Meter, Reading};
use crate::report::Report;
use crate::station::Station;
use crate::traffic::Traffic;

const LONGEST_WARM_UP: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Starts each ping-pong, and is the target of a one-way test.
    Server,
    Client,
    Both,
}

pub struct Rounds<'a> {
    pub station: &'a Station<'a>,
    pub role: Role,
    /// The threads of this side.
    pub team: &'a Barrier,
    pub report: Option<&'a Report<'a>>,
}

impl Rounds<'_> {
    /// Warms up in rounds that double in length, and measures one more.
    pub fn measure(&self, traffic: &mut impl Traffic) -> Result<Reading> {
        let Self { station, team, .. } = self;
        let settings = &station.plan.settings;
        let mut meter = Meter::new(station.plan);

        let (began, mut done) = (Instant::now(), 0);
        while done < settings.warm_up && station.agree(done == 0 || began.elapsed() < LONGEST_WARM_UP)? {
            let end = 2 * done + 1;
            self.round(traffic, done..end, &mut meter, None)?;
            done = end;
        }

        team.wait();
        station.agree(true)?;
        self.round(traffic, done..done + settings.iterations, &mut meter, self.report)?;
        // The time is that of the slowest thread, or rates that never held together would be added up.
        if settings.threads > 1 {
            team.wait();
        }
        let reading = meter.read();
        station.agree(true)?;
        station.part()?;
        Ok(reading)
    }

    #[inline(never)]
    fn round(
        &self,
        traffic: &mut impl Traffic,
        numbers: Range<u64>,
        meter: &mut Meter,
        report: Option<&Report>,
    ) -> Result<()> {
        let (flow, end) = (self.station.plan.test.flow, numbers.end);
        meter.start();
        for number in numbers {
            match (flow, self.role) {
                (Flow::PingPong, Role::Server | Role::Both) => {
                    traffic.send(number)?;
                    traffic.receive_alone(number)?;
                }
                (Flow::PingPong, Role::Client) => {
                    traffic.receive_alone(number)?;
                    traffic.send(number)?;
                }
                (Flow::OneWay, Role::Client) => traffic.send(number)?,
                (Flow::OneWay, Role::Server) => traffic.receive(number)?,
                (Flow::OneWay, Role::Both) => {
                    traffic.send(number)?;
                    traffic.receive(number)?;
                }
            }
            if meter.tick()
                && number + 1 < end
                && let Some(report) = report
            {
                report.interim(self.station.thread, &meter.read())?;
            }
        }
        match (flow, self.role) {
            (Flow::OneWay, Role::Client) => traffic.end_as_origin(end)?,
            (Flow::OneWay, Role::Server) => traffic.end_as_target(end)?,
            _ => traffic.end_as_both(end)?,
        }
        self.station.flush()
    }
}

//! Whole jobs, compiled with an installed `oshcc` and started with its `oshrun`.

mod bad_input;
mod gasnet_collectives;
mod gasnet_core;
mod gasnet_exit;
mod gasnet_launch;
mod gasnet_limits;
mod gasnet_packages;
mod gasnet_tools;
mod gasnet_vis;
mod gpu;
mod harness;
mod installed;
mod launcher;
mod programs;
mod remote;
mod scale;
mod strangers;

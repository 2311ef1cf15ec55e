//! One suite for every transport. A new transport adds a [`Setup`] and a line below.

mod accesses;
mod failures;
mod fixture;
mod messages;
mod ordering;
mod seeded;
mod sockets;

use fixture::Setup;

macro_rules! suite {
    ($setup:expr; $($module:ident :: { $($case:ident),+ $(,)? })+) => {
        $($(#[test]
        fn $case() {
            super::fixture::within_time_limit(|| super::$module::$case($setup));
        })+)+
    };
}

/// What holds even when a worker talks to itself.
macro_rules! for_any_peer {
    ($setup:expr) => {
        suite! { $setup;
            accesses::{
                puts_and_gets_move_exactly_their_bytes,
                every_atomic_works_at_both_widths,
                atomics_are_atomic_with_the_owners,
                a_word_is_never_seen_in_halves,
                thousands_of_gets_may_be_in_flight,
                owned_buffers_come_back,
                threads_may_share_a_worker,
            }
            messages::{
                messages_arrive_whole_and_in_order,
                a_handler_can_reply_and_reach_the_sender,
                a_flood_of_requests_and_replies_passes_the_smallest_window,
                a_sender_is_held_to_the_window_and_accesses_go_on,
                a_handler_is_told_instead_of_deadlocking,
                a_panic_in_a_handler_loses_no_message,
            }
            ordering::{
                a_fence_puts_data_before_its_flag,
                a_fence_puts_data_before_a_message,
                a_fence_puts_a_get_before_a_put,
                output_leaves_when_the_program_stops_calling,
            }
            failures::{
                bad_arguments_are_refused_before_anything_is_sent,
                a_revoked_key_is_refused_and_the_endpoint_lives,
            }
        }
    };
}

macro_rules! for_another_worker {
    ($name:ident, $setup:expr) => {
        mod $name {
            use super::Setup;
            for_any_peer!($setup);
            suite! { $setup;
                messages::{
                    a_dropped_worker_delivers_what_it_sent,
                    the_whole_window_is_usable_before_any_handler_has_run,
                    accesses_are_served_during_a_handler_that_a_sleeping_wait_runs,
                }
                ordering::{workers_that_call_each_other_at_once_both_get_through}
                failures::{a_dead_peer_fails_its_own_requests_only, a_key_works_with_every_worker_of_its_context}
            }
        }
    };
}

mod same_worker {
    for_any_peer!(super::Setup::Itself("self"));
}
mod shm_to_itself {
    for_any_peer!(super::Setup::Itself("shm"));
}
mod tcp_to_itself {
    for_any_peer!(super::Setup::Itself("tcp"));
}
for_another_worker!(shm_mapped, Setup::Mapped);
for_another_worker!(shm_unmapped, Setup::Unmapped("shm"));
for_another_worker!(tcp, Setup::Unmapped("tcp"));
for_another_worker!(simulated, Setup::Simulated { offloaded: false });
for_another_worker!(simulated_offloaded, Setup::Simulated { offloaded: true });

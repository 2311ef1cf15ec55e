//! One suite for every transport. A new transport adds a [`Setup`] and a line below.

mod accesses;
mod buffers;
mod connections;
mod datatypes;
mod departures;
mod duo;
mod failures;
pub mod fixture;
mod flood;
mod forgery;
mod gpu;
mod listeners;
mod lone;
mod matching;
mod messages;
mod ordering;
mod protocols;
#[cfg(feature = "verbs")]
mod rdma;
mod runs;
mod scopes;
mod seeded;
mod sockets;
mod strangers;
mod streams;
mod tags;
mod threads;
mod traffic;
mod wake_up;

#[cfg(feature = "verbs")]
pub use connections::{assert_failed, errors_of, eventually, next, read, skip, used_connection};
use fixture::Setup;

/// `$when` is the inside of a `cfg_attr` for each test.
macro_rules! suite {
    ($when:tt $setup:expr; $($module:ident :: { $($case:ident),+ $(,)? })+) => {
        $($(#[test]
        #[cfg_attr $when]
        fn $case() {
            super::fixture::within_time_limit(|| super::$module::$case($setup));
        })+)+
    };
}

/// What holds even when a worker talks to itself.
macro_rules! for_any_peer {
    ($setup:expr) => {
        for_any_peer!($setup, (any(), ignore));
    };
    ($setup:expr, $when:tt) => {
        suite! { $when $setup;
            accesses::{
                puts_and_gets_move_exactly_their_bytes,
                every_atomic_works_at_both_widths,
                arithmetic_follows_the_type,
                atomics_are_atomic_with_the_owners,
                a_word_is_never_seen_in_halves,
                thousands_of_gets_may_be_in_flight,
                owned_buffers_come_back,
                threads_may_share_a_worker,
            }
            runs::{
                runs_move_exactly_their_pieces,
                more_gathers_may_start_than_the_target_keeps,
                a_fence_orders_bundles_with_other_accesses,
                runs_outside_a_region_or_with_a_revoked_key_are_refused,
            }
            messages::{
                messages_arrive_whole_and_in_order,
                drafts_arrive_as_they_were_sealed,
                a_handler_can_reply_and_reach_the_sender,
                a_flood_of_requests_and_replies_passes_the_smallest_window,
                a_sender_is_held_to_the_window_and_accesses_go_on,
                a_handler_is_told_instead_of_deadlocking,
                a_panic_in_a_handler_loses_no_message,
            }
            lone::{
                lone_messages_arrive_whole,
                messages_right_after_a_lone_one_arrive_whole,
                lone_tagged_messages_arrive_whole,
                lone_messages_give_their_credit_back_even_after_a_panic,
                no_message_overtakes_a_lone_one_whose_handler_polls,
            }
            protocols::{
                tagged_messages_arrive_at_every_edge,
                synchronous_messages_arrive_at_every_edge,
                streams_arrive_at_every_edge,
                active_payloads_are_read_taken_or_ignored_at_every_edge,
                only_a_rendezvous_waits_for_its_receive,
                a_full_link_holds_the_buffer_of_a_zero_copy_send_but_not_of_a_copy,
            }
            datatypes::{
                a_tagged_message_goes_from_any_datatype_to_any_other,
                a_stream_goes_from_any_datatype_to_any_other,
                an_active_message_goes_from_any_datatype_to_any_other,
                an_unpacker_that_fails_or_panics_fails_only_its_own_receive,
                a_packer_that_stops_lies_or_panics_fails_the_connection,
            }
            tags::{
                a_message_goes_to_the_oldest_receive_whose_mask_lets_it_in,
                a_receive_takes_the_oldest_message_that_its_mask_lets_in,
                small_messages_that_wait_can_be_taken_in_any_order,
                each_senders_messages_keep_their_order_across_protocols,
                a_probe_leaves_a_message_and_a_claim_hides_it,
                dropping_a_parcel_drops_the_message_and_frees_its_sender,
                a_synchronous_send_is_not_complete_before_its_receive,
                a_cancelled_receive_leaves_the_message_to_the_next,
                a_send_that_waits_for_credit_can_be_cancelled,
                an_unmatched_offer_or_synchronous_send_can_be_cancelled,
                both_ends_agree_on_who_won_a_race_between_cancel_and_match,
                a_message_that_does_not_fit_touches_nothing_and_frees_its_sender,
                closing_by_force_at_any_stage_ends_every_request,
                a_fence_puts_data_before_a_tagged_message_and_a_stream,
            }
            streams::{
                a_stream_survives_any_cutting_and_cancelled_receives,
                an_exact_receive_waits_for_the_rest_and_a_partial_one_does_not,
                a_writer_is_held_to_the_window_and_tagged_messages_go_on,
                cancelling_loses_no_byte_of_a_stream_and_adds_none,
                what_has_arrived_of_a_stream_outlasts_its_connection,
            }
            scopes::{
                a_scope_waits_for_all_that_it_started,
                a_scope_that_fails_or_panics_cancels_what_is_pending,
                a_scope_reports_the_failure_that_nobody_waited_for,
                a_scope_that_fails_does_not_wait_for_the_reader_of_a_stream,
                a_dropped_transfer_cancels_a_receive_and_finishes_a_send,
                a_handlers_panic_cancels_the_receive_that_ran_it,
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
        for_another_worker!($name, $setup, (any(), ignore));
    };
    ($name:ident, $setup:expr, $when:tt) => {
        mod $name {
            use super::Setup;
            for_any_peer!($setup, $when);
            suite! { $when $setup;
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
for_another_worker!(shm_without_cma, Setup::Unmapped("posix"));
#[cfg(feature = "verbs")]
for_another_worker!(verbs, Setup::Rdma, (all(), ignore = "make test-rdma runs it"));

//! Connections between a client and a listener. All of them are on the loopback device.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::sync::mpsc::channel;

use rustix::net::{self, AddressFamily, SocketType};

use super::connections::{
    APART, LONG, RENDEZVOUS, SHM, TCP, alone_on, assert_failed, assert_no_connection_stays, descriptors,
    drive, errors_of, eventually, next, on, read, receive, skip,
};
use super::fixture::{Setup, Side, World, contents, pattern, within_time_limit};
use crate::{Client, Endpoint, Error, Listener, ThreadMode, Transfer};

fn listen(server: &Side) -> Listener {
    server.worker.listen((Ipv4Addr::LOCALHOST, 0).into()).unwrap()
}

fn dial(client: &Side, listener: &Listener) -> Endpoint {
    client.worker.dial(listener.address()).unwrap()
}

/// The client's end and the server's.
fn meet(client: &Side, listener: &Listener, server: &Side) -> (Endpoint, Endpoint) {
    (dial(client, listener), listener.next_client().accept(&server.worker).unwrap())
}

fn converse(first: &Endpoint, second: &Endpoint) {
    for (from, to, words) in [(first, second, b"ping"), (second, first, b"pong")] {
        from.send_stream(words).wait().unwrap();
        assert_eq!(read(to, 4).unwrap(), words);
    }
}

fn serve_at(setup: Setup, address: SocketAddr) {
    let (client, server) = World::new(setup, &[]).sides();
    let listener = server.worker.listen(address).unwrap();
    let to_server = dial(&client, &listener);
    let caller = listener.next_client();
    assert_eq!((caller.address().ip(), listener.address().ip()), (address.ip(), address.ip()));
    converse(&to_server, &caller.accept(&server.worker).unwrap());
}

#[test]
fn a_client_reaches_a_server_over_ipv4() {
    on(APART, |setup| serve_at(setup, (Ipv4Addr::LOCALHOST, 0).into()));
}

#[test]
fn a_client_reaches_a_server_over_ipv6() {
    match TcpListener::bind((Ipv6Addr::LOCALHOST, 0)) {
        Ok(_) => on(APART, |setup| serve_at(setup, (Ipv6Addr::LOCALHOST, 0).into())),
        Err(_) => skip("this host has no ::1"),
    }
}

#[test]
fn one_worker_can_be_client_and_server() {
    let setups = [Setup::Itself("all"), Setup::Itself("shm"), Setup::Itself("tcp")];
    on(&setups, |setup| serve_at(setup, (Ipv4Addr::LOCALHOST, 0).into()));
}

#[test]
fn operations_of_every_kind_wait_for_the_accept() {
    on(APART, |setup| {
        let world = World::new(setup, &[RENDEZVOUS]);
        let (client, server) = world.sides();
        let ((region, key), data) = (world.region(&server, &client, LONG), pattern(1, LONG));
        let (report, headers) = channel();
        server.worker.set_handler(1, move |message| report.send(message.header().to_vec()).unwrap()).unwrap();
        let listener = listen(&server);
        let end = dial(&client, &listener);
        let put = Transfer::put(&end, &key, 0, data.clone()).unwrap();
        client.worker.fence();
        let transfers = [
            put,
            Transfer::get(&end, &key, 0, vec![0; LONG]).unwrap(),
            Transfer::start(data[..8].to_vec(), |bytes| end.send_active(1, b"head", &*bytes)),
            Transfer::start(data[..8].to_vec(), |bytes| end.send_tagged_sync(1, &*bytes)),
            Transfer::start(data.clone(), |bytes| end.send_tagged(2, &*bytes)),
            Transfer::start(data.clone(), |bytes| end.send_stream(&*bytes)),
        ];
        let (mut flush, mut closing) = (end.start_flush().unwrap(), end.start_close());
        let caller = listener.next_client();
        assert_eq!((flush.test(), closing.test()), (None, None));

        let to_client = caller.accept(&server.worker).unwrap();
        assert_eq!(next(&server.worker, &headers), b"head");
        assert_eq!(receive(&server.worker, 1, 8).unwrap(), data[..8]);
        assert!(receive(&server.worker, 2, LONG).unwrap() == data);
        assert!(read(&to_client, LONG + 1).unwrap() == data);
        assert_eq!((flush.wait(), closing.wait()), (Ok(()), Ok(())));
        transfers.into_iter().for_each(|transfer| assert!(data.starts_with(&transfer.outcome().unwrap().0)));
        assert!(contents(&region, 0, LONG) == data);
    });
}

#[test]
fn a_server_may_speak_first_and_from_another_worker() {
    on(APART, |setup| {
        let world = World::new(setup, &[]);
        let ((client, doorman), server) = (world.sides(), world.side());
        let (to_server, to_client) = meet(&client, &listen(&doorman), &server);
        drop(doorman);
        converse(&to_client, &to_server);
    });
}

#[test]
fn both_ends_may_read_before_they_have_met() {
    on(APART, |setup| {
        let (client, server) = World::new(setup, &[]).sides();
        let start_reading = |end: Endpoint| (Transfer::start(vec![0], |into| end.receive_stream(into)), end);
        let listener = listen(&server);
        let ours = start_reading(dial(&client, &listener));
        client.worker.progress();
        let theirs = start_reading(listener.next_client().accept(&server.worker).unwrap());
        [&ours.1, &theirs.1].iter().for_each(|end| end.send_stream("x").wait().unwrap());
        assert_eq!([ours.0.outcome(), theirs.0.outcome()], [Ok((b"x".to_vec(), 1)), Ok((b"x".to_vec(), 1))]);
    });
}

#[test]
fn a_server_that_closes_at_once_is_heard_out() {
    on(APART, |setup| {
        for words in ["", "busy"] {
            let (client, server) = World::new(setup, &[]).sides();
            let (to_server, to_client) = meet(&client, &listen(&server), &server);
            to_client.send_stream(words).wait().and_then(|()| to_client.close()).unwrap();
            assert_eq!(read(&to_server, words.len()).unwrap(), words.as_bytes());
            assert_eq!(read(&to_server, 1), Err(Error::Closed));
        }
    });
}

#[test]
fn a_client_that_is_not_let_in_is_told_so() {
    on(&[SHM], |setup| {
        let (client, server) = World::new(setup, &[]).sides();
        let refusals: [fn(Listener); 3] = [
            |listener| listener.next_client().reject(),
            |listener| drop::<Client>(listener.next_client()),
            drop,
        ];
        for refuse in refusals {
            let listener = listen(&server);
            let end = dial(&client, &listener);
            let errors = errors_of(&end);
            let queued = Transfer::start(vec![0], |bytes| end.send_tagged(1, &*bytes));
            refuse(listener);
            let error = next(&client.worker, &errors);
            assert!(matches!(error, Error::Rejected(_)), "{error:?}");
            assert_eq!(queued.outcome(), Err(error));
        }
        assert_no_connection_stays([&client, &server]);
    });
}

#[test]
fn errors_name_the_address_where_nobody_listens_or_somebody_does_already() {
    on(&[SHM], |setup| {
        let side = World::new(setup, &[]).side();
        // The socket keeps the port from other programs, and does not listen.
        let socket = net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
        net::bind(&socket, &SocketAddr::from((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let deaf = SocketAddr::try_from(net::getsockname(&socket).unwrap()).unwrap();
        let outcome = read(&side.worker.dial(deaf).unwrap(), 1);
        assert!(matches!(&outcome, Err(Error::PeerFailed(text)) if text.contains(&deaf.to_string())));

        let listener = listen(&side);
        let text = side.worker.listen(listener.address()).unwrap_err().to_string();
        assert!(text.contains(&listener.address().to_string()) && text.contains("in use"), "{text}");
    });
}

#[test]
fn a_client_that_goes_before_it_has_called_fails_the_servers_end() {
    on(APART, |setup| {
        for goes_before_the_accept in [true, false] {
            let (client, server) = World::new(setup, &[]).sides();
            let (listener, idle) = (listen(&server), client.context.idle_worker(ThreadMode::Single).unwrap());
            let to_server = idle.dial(listener.address()).unwrap();
            let mut caller = None;
            eventually(&idle, || listener.try_next_client().map(|first| caller = Some(first)).is_some());
            let kept = Some((to_server, idle)).filter(|_| !goes_before_the_accept);
            let to_client = caller.unwrap().accept(&server.worker).unwrap();
            drop(kept);
            assert_failed(to_client.send_stream("anybody?").wait());
        }
    });
}

#[test]
fn disjoint_transports_are_reported_at_both_ends() {
    within_time_limit(|| {
        let [client, server] = [SHM, TCP].map(|setup| World::new(setup, &[]).side());
        let (to_server, to_client) = meet(&client, &listen(&server), &server);
        let [ours, theirs] = [to_server, to_client].map(|end| read(&end, 1).unwrap_err());
        assert!(matches!(&ours, Error::Unreachable(text) if text.contains("UCX_TLS=shm")), "{ours:?}");
        assert!(matches!(&theirs, Error::PeerFailed(text) if text.contains("UCX_TLS")), "{theirs:?}");
    });
}

#[test]
fn a_server_can_tell_a_clients_close_from_its_death() {
    on(APART, |setup| {
        let (client, server) = World::new(setup, &[]).sides();
        let listener = listen(&server);
        let [closing, dying] = [(); 2].map(|()| meet(&client, &listener, &server));
        let [closed, died] = [&closing, &dying].map(|(to_server, to_client)| {
            converse(to_server, to_client);
            errors_of(to_client)
        });
        closing.0.close().unwrap();
        assert_eq!(next(&server.worker, &closed), Error::Closed);
        assert_eq!(next(&server.worker, &errors_of(&closing.1)), Error::Closed);
        dying.0.close_by_force();
        assert_failed::<()>(Err(next(&server.worker, &died)));
    });
}

#[test]
fn crowds_of_clients_are_served_and_leave_nothing_behind() {
    alone_on(APART, |setup| {
        let (client, server) = World::new(setup, &[]).sides();
        let before = descriptors();
        let listener = listen(&server);
        for _ in 0..2 {
            // More than may wait at a listener.
            let clients = Vec::from_iter((0..150).map(|_| dial(&client, &listener)));
            let accept = |_| listener.next_client().accept(&server.worker).unwrap();
            let served = Vec::from_iter((0..clients.len()).map(accept));
            (0..).zip(&clients).for_each(|(index, end)| end.send_stream(&[index]).wait().unwrap());
            served.iter().for_each(|end| end.send_stream(&read(end, 1).unwrap()).wait().unwrap());
            (0..).zip(&clients).for_each(|(index, end)| assert_eq!(read(end, 1).unwrap(), [index]));
            drive(
                [&client.worker, &server.worker],
                &mut clients.into_iter().map(Endpoint::start_close).collect(),
            );
        }
        drop(listener);
        assert_no_connection_stays([&client, &server]);
        eventually(&server.worker, || descriptors() == before);
    });
}

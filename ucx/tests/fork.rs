//! A forked child and the objects that it inherits. This test forks, so it has a process to itself.

use std::io::Read;

use ucx::{Atomic, Config, Context, Error};

#[test]
fn a_child_neither_disturbs_its_parent_nor_hides_its_departure() {
    // SAFETY: the alarm ends this process if the test hangs.
    unsafe { libc::alarm(60) };
    for transport in ["shm", "tcp"] {
        let mut config = Config::default();
        config.set("UCX_TLS", transport).and_then(|()| config.set("UCX_SINGLE_HOST", "y")).unwrap();
        let context = Context::new(config).unwrap();
        let (origin, target, region) =
            (context.worker().unwrap(), context.worker().unwrap(), context.allocate(8).unwrap());
        let (endpoint, key) =
            (origin.connect(target.address()).unwrap(), context.unpack_key(region.key()).unwrap());
        assert_eq!(endpoint.fetch(&key, 0, Atomic::Add(1u32)), Ok(0));

        // SAFETY: each child only drops objects, reads and exits.
        unsafe {
            let dropper = libc::fork();
            if dropper == 0 {
                drop((endpoint, origin, target, region, key, context));
                libc::_exit(0);
            }
            let mut status = -1;
            assert_eq!((libc::waitpid(dropper, &mut status, 0), status), (dropper, 0));
            assert_eq!(endpoint.fetch(&key, 0, Atomic::Add(1u32)), Ok(1));

            let (mut released, release) = std::io::pipe().unwrap();
            let keeper = libc::fork();
            if keeper == 0 {
                drop(release);
                libc::_exit(released.read(&mut [0]).is_err().into());
            }
            let address = target.address().to_vec();
            drop(target);
            for endpoint in [&endpoint, &context.worker().unwrap().connect(&address).unwrap()] {
                assert!(matches!(endpoint.fetch(&key, 0, Atomic::Add(1u32)), Err(Error::PeerFailed(_))));
            }
            drop(release);
            assert_eq!(libc::waitpid(keeper, &mut status, 0), keeper);
        }
    }
}

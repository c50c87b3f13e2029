//! Listening on TCP or on a Unix socket.

use core::ffi::{CStr, c_char, c_int};
use core::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};

use nix::NixPath;
use nix::errno::Errno;
use nix::sys::socket::{
    self, AddressFamily, Backlog, SockFlag, SockType, SockaddrStorage, UnixAddr, sockopt,
};
use nix::sys::stat::{Mode, SFlag, lstat, umask};
use nix::unistd::unlink;

use crate::fault::{Context, Result, fault};
use crate::log;
use crate::system::text::number;

const FLAGS: SockFlag = SockFlag::SOCK_CLOEXEC.union(SockFlag::SOCK_NONBLOCK);

/// A listening socket.
pub struct Listener {
    /// Its descriptor.
    pub socket: OwnedFd,
    /// The path of a Unix socket, removed on drop.
    path: Option<&'static str>,
}

/// Reads `ADDR:PORT`. A name is not looked up, as the resolver allocates.
fn parse_address(text: &str) -> Option<SocketAddr> {
    let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
    let host = match host.trim_start_matches('[').trim_end_matches(']') {
        "" | "localhost" => IpAddr::V4(Ipv4Addr::LOCALHOST),
        host => match (binary(libc::AF_INET, host), binary(libc::AF_INET6, host)) {
            (Some([a, b, c, d, ..]), _) => [a, b, c, d].into(),
            (_, v6) => v6?.into(),
        },
    };
    Some(SocketAddr::new(host, number(port)?.try_into().ok()?))
}

/// An address of this family in network byte order. The C library's parser adds nothing to the
/// agent's size.
fn binary(family: c_int, text: &str) -> Option<[u8; 16]> {
    unsafe extern "C" {
        fn inet_pton(family: c_int, text: *const c_char, address: *mut u8) -> c_int;
    }
    let mut address = [0; 16];
    // SAFETY: the text ends with a NUL, and no family's address has more than 16 bytes.
    let parse = |text: &CStr| unsafe { inet_pton(family, text.as_ptr(), address.as_mut_ptr()) };
    (text.with_nix_path(parse) == Ok(1)).then_some(address)
}

impl Listener {
    /// Listens on TCP: beyond loopback only if peers must prove a key.
    pub fn tcp(text: &str, has_key: bool) -> Result<Self> {
        let address = parse_address(text)
            .ok_or_else(|| fault!("`{text}` is not an address and a port, as in 127.0.0.1:7420"))?;
        if !has_key && !address.ip().to_canonical().is_loopback() {
            return Err(fault!(
                "listening on {text} needs --key-file: without a key the agent listens only on \
                 loopback, as anyone who connects can trace the kernel"
            ));
        }
        let listen = || {
            let family = if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 };
            let socket = socket::socket(family, SockType::Stream, FLAGS, None)?;
            socket::setsockopt(&socket, sockopt::ReuseAddr, &true)?;
            socket::setsockopt(&socket, sockopt::TcpNoDelay, &true)?;
            socket::bind(socket.as_raw_fd(), &SockaddrStorage::from(address))?;
            socket::listen(&socket, Backlog::MAXCONN)?;
            let bound: SockaddrStorage = socket::getsockname(socket.as_raw_fd())?;
            let v4 = bound.as_sockaddr_in().map(|bound| bound.port());
            Ok((socket, v4.or(bound.as_sockaddr_in6().map(|bound| bound.port()))))
        };
        let (socket, port) = listen().cannot(format_args!("listen on {text}"))?;
        let host = text.rsplit_once(':').map(|(host, _)| host).filter(|host| !host.is_empty());
        log::say(format_args!(
            "listening on {}:{}",
            host.unwrap_or("127.0.0.1"),
            port.unwrap_or(0)
        ));
        Ok(Self { socket, path: None })
    }

    /// Listens on a Unix socket that only the agent's own user can reach.
    pub fn unix(path: &'static str) -> Result<Self> {
        let new = || socket::socket(AddressFamily::Unix, SockType::Stream, FLAGS, None);
        let listen = || {
            let address = UnixAddr::new(path)?;
            let kind = lstat(path).map(|status| status.st_mode & SFlag::S_IFMT.bits());
            let is_stale = kind == Ok(SFlag::S_IFSOCK.bits())
                && socket::connect(new()?.as_raw_fd(), &address) == Err(Errno::ECONNREFUSED);
            if is_stale {
                unlink(path)?;
            }
            let socket = new()?;
            let before = umask(Mode::S_IRWXG | Mode::S_IRWXO);
            let bound = socket::bind(socket.as_raw_fd(), &address);
            umask(before);
            bound.and_then(|()| socket::listen(&socket, Backlog::MAXCONN)).map(|()| socket)
        };
        Ok(Self { socket: listen().cannot(format_args!("listen on {path}"))?, path: Some(path) })
    }

    /// The next connection, if one waits.
    pub fn accept(&self) -> Option<OwnedFd> {
        socket::accept4(&self.socket, FLAGS).ok()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = self.path.map(unlink);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_of_either_family_and_a_name_is_none() {
        for text in ["10.1.2.3:7420", "[::1]:1", "[::ffff:127.0.0.1]:0", "[fe80::1:2]:65535"] {
            assert_eq!(parse_address(text), Some(text.parse().unwrap()));
        }
        for text in ["10.1.2:7420", "010.1.2.3:1", "board:7420", "1.2.3.4\0:1", "[::1]:65536"] {
            assert_eq!(parse_address(text), None, "{text}");
        }
    }
}

//! Debian's ser2net, on loopback, as a console server.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::rig::{Running, wait_until};

pub const PROGRAM: &str = "/usr/sbin/ser2net";

/// A server for one port, ended when dropped.
pub struct Ser2net {
    pub address: SocketAddr,
    scheme: &'static str,
    running: Option<Running>,
    folder: TempDir,
}

impl Ser2net {
    /// Serves `device` by the protocol of this `scheme`.
    pub fn new(scheme: &'static str, device: &Path) -> Self {
        // On an address of its own, no other test takes its TCP port while it is stopped.
        let host = Ipv4Addr::new(127, fastrand::u8(1..), fastrand::u8(..), fastrand::u8(1..255));
        let address = TcpListener::bind((host, 0)).unwrap().local_addr().unwrap();
        let layer = match scheme {
            "rfc2217" => "telnet(rfc2217),",
            "telnet" => "telnet,",
            _ => "",
        };
        let (port, device) = (address.port(), device.display());
        let settings = format!(
            "connection: &port\n  accepter: {layer}tcp,{host},{port}\n  \
             connector: serialdev(nouucplock=true),{device},115200n81,local\n"
        );
        let mut server =
            Self { address, scheme, folder: tempfile::tempdir().unwrap(), running: None };
        std::fs::write(server.folder.path().join("ser2net.yaml"), settings).unwrap();
        server.start();
        wait_until("ser2net", || TcpStream::connect(address).is_ok());
        server
    }

    /// Its SOURCE, for the `kind` serial or console.
    pub fn source(&self, kind: &str) -> String {
        format!("{kind}:{}://{}", self.scheme, self.address)
    }

    pub fn start(&mut self) {
        let mut command = Command::new(PROGRAM);
        command.args(["-n", "-c"]).arg(self.folder.path().join("ser2net.yaml"));
        self.running = Some(Running::start(command.stdout(Stdio::null()), self.folder.path()));
    }

    pub fn kill(&mut self) {
        self.running = None;
    }
}

//! Answers scrapes over HTTP: one request for each connection.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Board;
use super::exposition::{self, Format};

/// The most clients at one time, the most bytes of a request, and how long a client can take.
const MAX_CLIENTS: usize = 32;
const MAX_REQUEST: usize = 16 << 10;
const PATIENCE: Duration = Duration::from_secs(10);

/// Serves for as long as the process lives.
pub fn serve(listener: &TcpListener, boards: &Arc<[Board]>) {
    let clients = Arc::new(());
    for client in listener.incoming() {
        let Ok(client) = client else {
            // There may be no file descriptor left.
            std::thread::sleep(Duration::from_millis(100));
            continue;
        };
        if Arc::strong_count(&clients) <= MAX_CLIENTS {
            let (boards, place) = (boards.clone(), clients.clone());
            let _ =
                std::thread::Builder::new().spawn(move || (answer(client, &boards), drop(place)));
        }
    }
}

fn answer(mut client: TcpStream, boards: &[Board]) -> io::Result<()> {
    let (status, content_type, body) = match request(&mut client)? {
        Ok(format) => ("200 OK", format.content_type(), exposition::text(boards, format)),
        Err(status) => (status, "text/plain", "The metrics are at GET /metrics.\n".into()),
    };
    client.set_write_timeout(Some(PATIENCE))?;
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {}\r\n\
         Connection: close\r\n\r\n",
        body.len()
    );
    client.write_all(head.as_bytes())?;
    client.write_all(body.as_bytes())
}

/// The format that a client asks for, else the status that refuses it.
fn request(client: &mut TcpStream) -> io::Result<Result<Format, &'static str>> {
    let (mut bytes, mut length, began) = (vec![0; MAX_REQUEST], 0, Instant::now());
    loop {
        // A timeout of zero is an error, which ends a client that is too slow.
        client.set_read_timeout(Some(PATIENCE.saturating_sub(began.elapsed())))?;
        let more = client.read(&mut bytes[length..])?;
        length += more;
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&bytes[..length]) {
            Ok(httparse::Status::Partial) if more > 0 => continue,
            Ok(httparse::Status::Complete(_)) => {}
            _ => return Ok(Err("400 Bad Request")),
        }
        let takes_open_metrics = request.headers.iter().any(|header| {
            header.name.eq_ignore_ascii_case("accept")
                && String::from_utf8_lossy(header.value).contains("application/openmetrics-text")
        });
        return Ok(match (request.method, request.path.and_then(|path| path.split('?').next())) {
            (Some("GET"), Some("/metrics")) if takes_open_metrics => Ok(Format::OpenMetrics),
            (Some("GET"), Some("/metrics")) => Ok(Format::Prometheus),
            (Some("GET"), _) => Err("404 Not Found"),
            _ => Err("405 Method Not Allowed"),
        });
    }
}

//! A transfer that goes on from where it broke off, and gives up on a server that has stalled.

use std::{
    io::{self, Read, Write},
    sync::mpsc,
    time::Duration,
};

use sha2::{Digest, Sha256};
use ureq::tls::{RootCerts, TlsConfig};

use super::Download;
use crate::{
    error::{ErrorKind, Result, WithKind, error},
    progress::Progress,
};

/// How long a server may send nothing.
pub const PATIENCE: Duration = Duration::from_secs(15);
/// It gives up after this many attempts in a row that brought nothing new.
const FRUITLESS_ATTEMPTS: u32 = 3;
const PARTIAL_CONTENT: u16 = 206;

pub struct Transfer<'a> {
    download: &'a Download,
    label: &'a str,
    file: &'a mut dyn Write,
    progress: &'a dyn Progress,
    hasher: Sha256,
    done: usize,
}

/// A body's pieces, read on a thread of their own, since ureq cannot time out a single read.
fn pieces(mut body: impl Read + Send + 'static) -> mpsc::Receiver<io::Result<Vec<u8>>> {
    let (sender, receiver) = mpsc::sync_channel(4);
    std::thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while sender.send(body.read(&mut buffer).map(|count| buffer[..count].to_vec())).is_ok() {}
    });
    receiver
}

impl<'a> Transfer<'a> {
    pub fn new(download: &'a Download, label: &'a str, file: &'a mut dyn Write, progress: &'a dyn Progress) -> Self {
        Self { download, label, file, progress, hasher: Sha256::new(), done: 0 }
    }

    /// Writes the whole file, and returns its hash.
    pub fn run(mut self, patience: Duration) -> Result<Sha256> {
        let mut fruitless = 0;
        loop {
            let before = self.done;
            let Err(error) = self.attempt(patience) else { return Ok(self.hasher) };
            fruitless = if self.done > before { 0 } else { fruitless + 1 };
            if error.kind() != ErrorKind::Download || fruitless == FRUITLESS_ATTEMPTS {
                return Err(error);
            }
            std::thread::sleep(patience / 30 * fruitless);
        }
    }

    fn attempt(&mut self, patience: Duration) -> Result<()> {
        // The system's certificates, so that a company's proxy works.
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
        let waiting = Some(patience);
        let config = ureq::config::Config::builder()
            .tls_config(tls)
            .timeout_resolve(waiting)
            .timeout_connect(waiting)
            .timeout_send_request(waiting);
        let mut request = config.build().new_agent().get(&self.download.url);
        if let Some(token) = &self.download.token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        if self.done > 0 {
            request = request.header("Range", format!("bytes={}-", self.done));
        }
        let stalled = |_| error!(Download, "the server sent nothing for {} s", patience.as_secs());
        let (sender, answer) = mpsc::channel();
        std::thread::spawn(move || sender.send(request.call()).is_ok());
        let response = answer.recv_timeout(patience).map_err(stalled)?.with_kind(ErrorKind::Download)?;

        // A server that knows no ranges starts again, and what is already here is passed over.
        let mut at = if response.status() == PARTIAL_CONTENT { self.done } else { 0 };
        self.progress.begin(self.label, (at + response.body().content_length().unwrap_or(0) as usize) >> 10);
        let pieces = pieces(response.into_body().into_reader());
        loop {
            let piece = pieces.recv_timeout(patience).map_err(stalled)?.with_kind(ErrorKind::Download)?;
            if piece.is_empty() {
                return Ok(());
            }
            let new = &piece[(self.done - at).min(piece.len())..];
            self.file.write_all(new)?;
            self.hasher.update(new);
            self.done += new.len();
            at += piece.len();
            self.progress.advance(self.done >> 10)?;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{io::BufRead, net::TcpListener};

    use super::*;
    use crate::progress::Silent;

    /// Gives each request the next answer, and keeps its connection open. Returns the transfer's result and the requests.
    fn transfer(answers: &'static [&'static str]) -> (Result<Vec<u8>>, Vec<String>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = std::thread::spawn(move || {
            let answer = |answer: &&str| {
                let mut stream = listener.accept().unwrap().0;
                let lines = io::BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
                let request = lines.collect::<String>().to_lowercase();
                stream.write_all(answer.as_bytes()).unwrap();
                (request, stream)
            };
            answers.iter().map(answer).collect::<Vec<_>>()
        });
        let (download, mut file) = (Download { url, token: Some("secret".into()), ..Download::default() }, Vec::new());
        let result = Transfer::new(&download, "", &mut file, &Silent).run(Duration::from_secs(1));
        (result.map(|_| file), server.join().unwrap().into_iter().map(|(request, _)| request).collect())
    }

    #[test]
    fn a_transfer_that_stalls_goes_on_with_or_without_ranges() {
        let (file, requests) = transfer(&[
            "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nab",
            "HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n",
            "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nabcd",
            "HTTP/1.1 206 Partial Content\r\nContent-Length: 2\r\n\r\nef",
        ]);
        assert_eq!(file.unwrap(), b"abcdef");
        assert!(
            requests[0].contains("authorization: bearer secret") && requests[3].contains("range: bytes=4-"),
            "{requests:?}"
        );
    }

    #[test]
    fn a_server_that_never_answers_is_given_up() {
        assert_eq!(transfer(&["", "", ""]).0.unwrap_err().kind(), ErrorKind::Download);
    }
}

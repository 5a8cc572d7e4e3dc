//! Captures what native code and child processes write to file descriptors 1 and 2.

use std::io::{self, PipeReader, Read};

use encoding_rs::{Decoder, UTF_8};
use parking_lot::{Mutex, MutexGuard};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// Larger than a pipe's capacity, so that one read drains the pipe.
const READ_BYTES: usize = 1 << 20;
const STREAMS: [&str; 2] = ["stdout", "stderr"];

pub struct Descriptors {
    pipes: [PipeReader; 2],
    reading: Mutex<Reading>,
}

pub struct Reading {
    /// These keep state, because a read may end in the middle of a UTF-8 sequence.
    decoders: [Decoder; 2],
    bytes: Vec<u8>,
}

impl Descriptors {
    pub fn redirect() -> io::Result<Descriptors> {
        let ((out, to_out), (err, to_err)) = (io::pipe()?, io::pipe()?);
        rustix::stdio::dup2_stdout(to_out).and(rustix::stdio::dup2_stderr(to_err))?;
        let decoders = STREAMS.map(|_| UTF_8.new_decoder_without_bom_handling());
        Ok(Descriptors { pipes: [out, err], reading: Mutex::new(Reading { decoders, bytes: vec![0; READ_BYTES] }) })
    }

    fn poll(&self, timeout: Option<&Timespec>) -> [PollFlags; 2] {
        let mut watched = self.pipes.each_ref().map(|pipe| PollFd::new(pipe, PollFlags::IN));
        poll(&mut watched, timeout).ok();
        watched.map(|pipe| pipe.revents())
    }

    /// Blocks until there is something to read. Returns false once a pipe has no writers, since polling it would never
    /// block again.
    pub fn wait(&self) -> bool {
        !self.poll(None).contains(&PollFlags::HUP)
    }

    /// Passes what has been written so far to `send`. No later text is drained while the caller holds the guard, so
    /// what the caller sends under it comes next.
    pub fn drain(&self, mut send: impl FnMut(&'static str, String)) -> MutexGuard<'_, Reading> {
        let mut guard = self.reading.lock();
        let (Reading { decoders, bytes }, ready) = (&mut *guard, self.poll(Some(&Timespec::default())));
        for index in (0..2).filter(|&index| ready[index].contains(PollFlags::IN)) {
            let count = (&self.pipes[index]).read(bytes).unwrap_or(0);
            let mut text = String::with_capacity(decoders[index].max_utf8_buffer_length(count).unwrap_or(0));
            _ = decoders[index].decode_to_string(&bytes[..count], &mut text, false);
            send(STREAMS[index], text);
        }
        guard
    }
}

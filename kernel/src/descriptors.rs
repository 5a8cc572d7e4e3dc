//! Catches what native code and child processes write to descriptors 1 and 2.

use std::io::{self, PipeReader, Read};

use encoding_rs::{Decoder, UTF_8};
use parking_lot::{Mutex, MutexGuard};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// More than a pipe holds, so that one read takes all that was written before it.
const READ_BYTES: usize = 1 << 20;
const STREAMS: [&str; 2] = ["stdout", "stderr"];

pub struct Descriptors {
    pipes: [PipeReader; 2],
    reading: Mutex<Reading>,
}

pub struct Reading {
    /// A character may be cut in two by the end of a read.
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

    /// Waits for something to read. False once a descriptor has been closed for good, and so would never wait again.
    pub fn wait(&self) -> bool {
        !self.poll(None).contains(&PollFlags::HUP)
    }

    /// Passes on what has been written so far. Whatever is sent before the guard is dropped comes next.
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

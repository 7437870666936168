//! Waiting for a device. Everything that waits is async, and each blocking call is [`block`] around its twin.

use super::Gpu;
use crate::error::{Result, error};

/// Runs async work to its end on this thread.
pub(crate) fn block<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    if cfg!(target_family = "wasm") {
        return Err(error!(Usage, "a browser cannot block; use the call's `_async` twin"));
    }
    pollster::block_on(work)
}

impl Gpu {
    /// Ends once `submission` has run, or everything if there is none.
    pub(super) async fn wait(&self, submission_index: Option<wgpu::SubmissionIndex>) -> Result<()> {
        self.present()?;
        let waited = std::cfg_select! {
            target_family = "wasm" => {{
                // A browser names no submissions, and calls back by itself.
                _ = submission_index;
                let (sender, done) = futures_channel::oneshot::channel();
                self.queue.on_submitted_work_done(move || _ = sender.send(()));
                done.await
            }}
            _ => {{
                // Elsewhere wgpu makes progress only while it is polled, and that blocks.
                let device = self.device.clone();
                blocking::unblock(move || device.poll(wgpu::PollType::Wait { submission_index, timeout: None })).await
            }}
        };
        self.present()?;
        waited.map(drop).map_err(|error| error!(Plan, "cannot wait for {}: {error}", self.adapter().name))
    }

    /// Waits for everything, and makes a buffer readable.
    pub(super) async fn map(&self, buffer: &wgpu::Buffer, faults: &super::faults::Faults) -> Result<()> {
        let (sender, mapped) = futures_channel::oneshot::channel();
        faults.watch(|| buffer.map_async(wgpu::MapMode::Read, .., move |result| _ = sender.send(result)));
        faults.check().await?;
        self.wait(None).await?;
        // Another thread's poll may be the one that runs the callback.
        let mapped = mapped.await;
        self.present()?;
        mapped.ok().and_then(Result::ok).ok_or_else(|| error!(Plan, "cannot read from {}", self.adapter().name))
    }
}

//! Errors that end one plan, and leave its device to the others.

use std::{
    pin::Pin,
    sync::{Mutex, MutexGuard, OnceLock},
    task::{Context, Poll, Waker},
};

use wgpu::ErrorFilter;

use super::Gpu;
use crate::error::{Error, Result, error};

/// What wgpu will say of some calls. A browser says it later, and the other back ends at once.
pub(super) type Report = Pin<Box<dyn Future<Output = Option<Error>> + Send>>;

impl Gpu {
    /// Makes calls to wgpu, which would panic at an error that no scope catches.
    pub(super) fn capture<T>(&self, calls: impl FnOnce() -> T) -> (T, Report) {
        let filters = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory];
        let [outer, middle, inner] = filters.map(|filter| self.device.push_error_scope(filter));
        let result = calls();
        let (memory, internal, invalid) = (inner.pop(), middle.pop(), outer.pop());
        let report = async move {
            if memory.await.is_some() {
                return Some(error!(TooLarge, "it is out of memory; try a smaller batch or model"));
            }
            let internal = internal.await.map(|error| error!(Plan, "{error}"));
            internal.or(invalid.await.map(|error| error!(Plan, "{error}")))
        };
        (result, Box::pin(report))
    }
}

/// The first error of one plan's calls.
pub(super) struct Faults {
    gpu: Gpu,
    first: OnceLock<Error>,
    awaited: Mutex<Vec<Report>>,
}

impl Faults {
    pub fn new(gpu: &Gpu) -> Self {
        Self { gpu: gpu.clone(), first: OnceLock::new(), awaited: Mutex::default() }
    }

    fn awaited(&self) -> MutexGuard<'_, Vec<Report>> {
        self.awaited.lock().expect("no thread panics while it holds the reports")
    }

    fn note(&self, report: Option<Error>) {
        if let Some(error) = report {
            _ = self.first.set(Error::new(error.kind(), format_args!("{} failed: {error}", self.gpu.adapter().name)));
        }
    }

    /// Makes calls to wgpu. Any error of theirs comes from the next [`Self::check`].
    pub fn watch<T>(&self, calls: impl FnOnce() -> T) -> T {
        let (result, mut report) = self.gpu.capture(calls);
        match report.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(report) => self.note(report),
            Poll::Pending => self.awaited().push(report),
        }
        result
    }

    /// Fails if the device is gone, or if any call so far failed.
    pub async fn check(&self) -> Result<()> {
        let awaited = std::mem::take(&mut *self.awaited());
        for report in awaited {
            self.note(report.await);
        }
        self.gpu.present()?;
        self.first.get().cloned().map_or(Ok(()), Err)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ErrorKind, gpu::block};

    #[test]
    fn an_error_stays_with_the_plan_that_made_it() {
        let gpu = Gpu::new().unwrap();
        let [guilty, innocent] = [(); 2].map(|()| Faults::new(&gpu));
        guilty.watch(|| gpu.buffer(1 << 50, wgpu::BufferUsages::STORAGE));
        innocent.watch(|| gpu.buffer(4, wgpu::BufferUsages::STORAGE));
        for _ in 0..2 {
            assert_eq!(block(guilty.check()).unwrap_err().kind(), ErrorKind::Plan);
            block(innocent.check()).unwrap();
        }
    }
}

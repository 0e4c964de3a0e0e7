//! A download that outlives the sweep which began it, so that a sweep that is cancelled leaves it to the next.

use std::time::Duration;

use futures::{
    FutureExt,
    future::{BoxFuture, Shared, WeakShared},
};
use tokio_util::task::AbortOnDropHandle;

/// How long a result waits for the next sweep. There is none if the Binding has been suspended.
const UNCLAIMED: Duration = Duration::from_secs(30);

pub struct Download<T>(Option<Running<T>>);

struct Running<T> {
    digest: String,
    result: WeakShared<BoxFuture<'static, T>>,
    _task: AbortOnDropHandle<()>,
}

impl<T> Default for Download<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Clone + Send + Sync + 'static> Download<T> {
    /// The result for this digest. It starts `work` unless that is under way.
    pub fn join(
        &mut self,
        digest: String,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Shared<BoxFuture<'static, T>> {
        let running = self.0.as_ref().filter(|running| running.digest == digest);
        if let Some(result) = running.and_then(|running| running.result.upgrade()) {
            return result;
        }
        let result = work.boxed().shared();
        let held = result.clone();
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            drop(held.clone().await);
            tokio::time::sleep(UNCLAIMED).await;
        }));
        self.0 = result.downgrade().map(|result| Running { digest, result, _task: task });
        result
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_result_waits_for_the_next_sweep_and_is_dropped_if_none_comes() {
        let (mut download, first) = (Download::default(), Arc::new(1));
        drop(download.join("a".into(), std::future::ready(first.clone())));
        sleep(UNCLAIMED / 2).await;
        assert_eq!(*download.join("a".into(), async { Arc::new(2) }).await, 1);
        sleep(UNCLAIMED).await;
        assert_eq!(Arc::strong_count(&first), 1);
        assert_eq!(*download.join("a".into(), async { Arc::new(3) }).await, 3);
        assert_eq!(*download.join("b".into(), async { Arc::new(4) }).await, 4);
    }
}

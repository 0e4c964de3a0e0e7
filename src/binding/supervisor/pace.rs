//! When the next step is taken.

use std::time::Duration;

use bindery_api::ConditionType;
use futures::future::OptionFuture;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Supervisor, THROTTLE};

/// A step looks at every link, and may write a status that names each. So a large fleet's news is gathered for this
/// long for each further provider: up to [`THROTTLE`], or to [`LONGEST_PAUSE`] while its sweeps have to queue.
const PAUSE_PER_PROVIDER: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

impl Supervisor {
    pub(super) async fn wait(&mut self) {
        let others = self.setup.as_ref().map_or(0, |setup| setup.providers.len().saturating_sub(1));
        let (began, pause) =
            (Instant::now(), PAUSE_PER_PROVIDER.saturating_mul(others.try_into().unwrap_or(u32::MAX)));
        if others > 0 {
            sleep(pause.min(THROTTLE)).await;
        }
        let is_ready = self.status().condition(ConditionType::Ready).is_some_and(|it| it.status == "True");
        let (group, alarm, published) = (&self.lasting.group, self.alarm, self.published);
        let changed = async {
            group.news.notified().await;
            sleep_until(published + THROTTLE).await;
        };
        let news = async {
            // A write would take time from the sweeps, and start none. But a Ready that no longer holds cannot wait.
            while !is_ready && group.has_queued_sweeps() && began.elapsed() < pause.min(LONGEST_PAUSE) {
                sleep(THROTTLE / 10).await;
            }
            tokio::select! {
                () = group.urgent_news.notified() => {}
                () = changed => {}
                Some(()) = OptionFuture::from(alarm.map(sleep_until)) => {}
            }
        };
        tokio::select! {
            () = self.inbox.arrived(&mut self.binding) => {}
            () = news => {}
        }
    }

    pub(super) fn wake_at(&mut self, time: Instant) {
        self.alarm = Some(self.alarm.map_or(time, |alarm| alarm.min(time)));
    }
}

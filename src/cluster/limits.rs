//! Bounds on the requests in flight: for each server, in all, and for each fleet behind Connect Gateway.

use std::{
    collections::HashMap,
    pin::pin,
    sync::{Arc, LazyLock},
    time::Duration,
};

use futures::FutureExt;
use http::Uri;
use parking_lot::Mutex;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep_until, timeout_at},
};

/// Enough to keep a server busy from 50 ms away, and a small part of the 600 that one admits by default.
const PER_SERVER: usize = 64;
static OVERALL: Gate = Gate::new(256, Duration::from_secs(1));

/// The gateway allows a fleet 2,400 requests a minute. A burst and a minute at this pace make 2,340.
const GATEWAY_PACE: Duration = Duration::from_millis(28);
const GATEWAY_BURST: u32 = 197;

/// Lets a bounded amount of work run at once. Work that takes long is waiting for someone else, and gives
/// up its place: providers that hang must not use up the places of those that do not.
pub struct Gate {
    places: Semaphore,
    size: u32,
    patience: Duration,
    longest: Duration,
    last_end: Mutex<Option<Instant>>,
}

impl Gate {
    pub const fn new(places: u32, patience: Duration) -> Self {
        Self::under_load(places, patience, patience)
    }

    /// For work that is also slow when this process is busy, where more of it would only cost memory. It keeps its
    /// place for up to `longest`, as long as some other work ends within each `patience`.
    pub const fn under_load(size: u32, patience: Duration, longest: Duration) -> Self {
        Self {
            places: Semaphore::const_new(size as usize),
            size,
            patience,
            longest,
            last_end: Mutex::new(None),
        }
    }

    pub fn run<T>(&self, work: impl Future<Output = T>) -> impl Future<Output = T> {
        self.run_taking(1, work)
    }

    /// For work that takes as many places as it is large, and at most all. What takes none does not wait.
    pub fn run_sized<T>(&self, size: usize, work: impl Future<Output = T>) -> impl Future<Output = T> {
        match u32::try_from(size).map_or(self.size, |size| size.min(self.size)) {
            0 => work.left_future(),
            // On the heap, so that small work does not carry the room for a second copy of its future.
            places => Box::pin(self.run_taking(places, work)).right_future(),
        }
    }

    async fn run_taking<T>(&self, places: u32, work: impl Future<Output = T>) -> T {
        let (mut work, place) = (pin!(work), self.places.acquire_many(places).await);
        let began = Instant::now();
        loop {
            let moved = self.last_end.lock().map_or(began, |end| end.max(began));
            let deadline = (moved + self.patience).min(began + self.longest);
            if deadline <= Instant::now() {
                break;
            }
            if let Ok(done) = timeout_at(deadline, &mut work).await {
                *self.last_end.lock() = Some(Instant::now());
                return done;
            }
        }
        drop(place);
        work.await
    }
}

/// What all sessions with one server share.
#[derive(Clone)]
pub struct ServerLimits {
    in_flight: Arc<Semaphore>,
    budget: Option<Arc<TokenBucket>>,
    exempt: bool,
}

impl ServerLimits {
    pub fn of(server: &Uri) -> Self {
        static SERVERS: LazyLock<Shared<Semaphore>> = LazyLock::new(Mutex::default);
        static FLEETS: LazyLock<Shared<TokenBucket>> = LazyLock::new(Mutex::default);
        Self {
            in_flight: shared(&SERVERS, server.to_string(), || Semaphore::new(PER_SERVER), |_| true),
            budget: fleet_of(server).map(|fleet| {
                shared(&FLEETS, fleet, || TokenBucket::new(GATEWAY_BURST, GATEWAY_PACE), TokenBucket::is_full)
            }),
            exempt: false,
        }
    }

    pub fn exempt(&self) -> Self {
        Self { exempt: true, ..self.clone() }
    }

    /// Runs one request when its turn has come.
    pub async fn admit<T>(&self, request: impl Future<Output = T>) -> T {
        if self.exempt {
            return request.await;
        }
        let _place = self.in_flight.acquire().await;
        if let Some(budget) = &self.budget {
            budget.spend(true).await;
        }
        OVERALL.run(request).await
    }
}

type Shared<T> = Mutex<HashMap<String, Arc<T>>>;

fn shared<T>(all: &Shared<T>, key: String, new: fn() -> T, idle: fn(&T) -> bool) -> Arc<T> {
    let mut all = all.lock();
    if !all.contains_key(&key) {
        all.retain(|_, other| Arc::strong_count(other) > 1 || !idle(other));
    }
    all.entry(key).or_insert_with(|| Arc::new(new())).clone()
}

/// The fleet that a Connect Gateway URL belongs to. Regional hosts share one quota.
fn fleet_of(server: &Uri) -> Option<String> {
    let segments: Vec<_> = server.path().split('/').collect();
    let [.., "projects", project, "locations", _, "memberships" | "gkeMemberships", _] = segments[..] else {
        return None;
    };
    let google = server.host()?.ends_with("connectgateway.googleapis.com");
    Some(if google { project.to_owned() } else { format!("{}/{project}", server.authority()?) })
}

/// Allows a burst, and after that one event for each `pace`.
pub struct TokenBucket {
    burst: u32,
    pace: Duration,
    full_at: tokio::sync::Mutex<Instant>,
}

impl TokenBucket {
    pub fn new(burst: u32, pace: Duration) -> Self {
        Self { burst, pace, full_at: Instant::now().into() }
    }

    fn is_full(&self) -> bool {
        self.full_at.try_lock().is_ok_and(|full_at| *full_at <= Instant::now())
    }

    /// Takes a token. Without `wait` it gives up if there is none. It sleeps with the lock held, so that turns are
    /// fair and a cancelled request spends nothing.
    pub async fn spend(&self, wait: bool) -> bool {
        let mut full_at = self.full_at.lock().await;
        match full_at.checked_sub(self.pace * (self.burst - 1)).filter(|turn| *turn > Instant::now()) {
            Some(_) if !wait => return false,
            Some(turn) => sleep_until(turn).await,
            None => {}
        }
        *full_at = Instant::now().max(*full_at) + self.pace;
        true
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures::future::join_all;

    use super::*;

    /// The overall bound is the process's, so the tests that pass it take turns.
    static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

    /// Sends 100 requests at once to each server, each through limits of its own, as separate passes do.
    async fn most_in_flight(servers: u32) -> u32 {
        let (running, most) = (Cell::new(0), Cell::new(0));
        let request = async |server: u32| {
            let work = async {
                running.set(running.get() + 1);
                most.set(most.get().max(running.get()));
                tokio::time::sleep(Duration::from_millis(10)).await;
                running.set(running.get() - 1);
            };
            ServerLimits::of(&format!("https://{server}.example.com").parse().unwrap()).admit(work).await;
        };
        join_all((0..servers * 100).map(|index| request(index % servers))).await;
        most.get()
    }

    #[tokio::test(start_paused = true)]
    async fn requests_in_flight_are_bounded_for_each_server_and_overall() {
        let _turn = TURN.lock().await;
        for (servers, most) in [(1, 64), (2, 128), (5, 256)] {
            assert_eq!(most_in_flight(servers).await, most, "{servers} servers");
        }
    }

    async fn requests_in_a_minute(servers: &[&str]) -> usize {
        let end = Instant::now() + Duration::from_mins(1);
        let counts = join_all(servers.iter().map(|server| async move {
            let mut count = 0;
            while count < 5000
                && ServerLimits::of(&server.parse().unwrap()).admit(async { Instant::now() }).await < end
            {
                count += 1;
            }
            count
        }));
        counts.await.into_iter().sum()
    }

    #[tokio::test(start_paused = true)]
    async fn members_of_one_fleet_share_the_gateways_quota_and_other_servers_are_exempt() {
        let _turn = TURN.lock().await;
        let fleet = [
            "https://connectgateway.googleapis.com/v1/projects/1/locations/global/memberships/a",
            "https://us-east1-connectgateway.googleapis.com/v1/projects/1/locations/us-east1/gkeMemberships/b",
        ];
        assert!((2300..2400).contains(&requests_in_a_minute(&fleet).await));
        assert_eq!(requests_in_a_minute(&["https://db.example.com/k8s/clusters/a"]).await, 5000);
    }

    #[tokio::test(start_paused = true)]
    async fn work_that_hangs_gives_up_its_place() {
        let gate = Gate::new(1, Duration::from_secs(1));
        let start = Instant::now();
        tokio::select! {
            biased;
            () = gate.run(std::future::pending()) => {}
            () = gate.run(async {}) => {}
        }
        assert_eq!(start.elapsed(), Duration::from_secs(1));
    }

    #[tokio::test(start_paused = true)]
    async fn work_takes_places_by_its_size() {
        for (size, rounds) in [(0, 1), (2, 1), (4, 2), (8, 4), (usize::MAX, 4)] {
            let (gate, start) = (Gate::new(8, Duration::from_mins(1)), Instant::now());
            let work = async || tokio::time::sleep(Duration::from_secs(1)).await;
            join_all((0..4).map(|_| gate.run_sized(size, work()))).await;
            assert_eq!(start.elapsed(), Duration::from_secs(rounds), "size {size}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn slow_work_keeps_its_place_for_longer_while_other_work_ends() {
        let (gate, start) =
            (Gate::under_load(2, Duration::from_secs(1), Duration::from_secs(5)), Instant::now());
        let steady = async {
            while gate
                .run(
                    tokio::time::sleep(Duration::from_millis(300))
                        .map(|()| gate.places.available_permits() == 0),
                )
                .await
            {}
        };
        tokio::select! {
            biased;
            () = gate.run(std::future::pending()) => {}
            () = steady => {}
        }
        assert_eq!(start.elapsed(), Duration::from_millis(5100));
    }
}

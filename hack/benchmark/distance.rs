//! A provider that is far away, behind a local proxy that delays every byte.

use std::{io, net::SocketAddr, path::Path, time::Duration};

use anyhow::Result;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::mpsc,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Bench,
    baseline::Baseline,
    probe::Probe,
    producer::create_all,
    report::{Target::AtMost, Unit},
    rig::Access,
    stage::Stage,
};

const ROUND_TRIP: Duration = Duration::from_millis(50);

pub async fn run(bench: &Bench, dir: &Path) -> Result<()> {
    let count = bench.objects;
    let stage = Stage::up(bench, dir).await?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let far = Access { server: format!("https://{}", listener.local_addr()?), ..stage.access.clone() };
    let upstream = stage.access.server.trim_start_matches("https://").parse()?;
    let _proxy = AbortOnDropHandle::new(tokio::spawn(serve(listener, upstream)));

    let baseline = Baseline::distant(&stage, &far).await?;
    create_all(stage.sources(), 0..count).await?;
    let [first, second] = baseline.create_batches(count).await?;
    let before = stage.time(baseline.sync(&first)).await?;
    let phase = stage.bind(&far, count).await?;
    let raw = [before, stage.time(baseline.sync(&second)).await?];
    bench.report.add_bulk("50 ms away: sync", count, &phase, &raw, 0.7);

    let series = Probe::edits(&stage).await?.series(&baseline, |done| done * 4 >= bench.edits).await?;
    let detail = format!("{:.0} ms, p99 {:.0} ms; a raw write {:.0} ms", series.p50, series.p99, series.raw);
    let trips = series.p50 / (ROUND_TRIP.as_secs_f64() * 1000.0);
    bench.report.add("50 ms away: one edit, p50", trips, AtMost(6.0, Unit::RoundTrips), &detail);
    Ok(())
}

async fn serve(listener: TcpListener, upstream: SocketAddr) {
    while let Ok((client, _)) = listener.accept().await {
        tokio::spawn(relay(client, upstream));
    }
}

async fn relay(client: TcpStream, upstream: SocketAddr) -> io::Result<()> {
    // TCP's own handshake, which loopback gave for nothing.
    sleep(ROUND_TRIP).await;
    let server = TcpStream::connect(upstream).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.into_split(), server.into_split());
    tokio::try_join!(delay(from_client, to_server), delay(from_server, to_client)).map(drop)
}

/// Holds each chunk for half a round trip, without holding up those behind it.
async fn delay(mut from: OwnedReadHalf, mut to: OwnedWriteHalf) -> io::Result<()> {
    let (sender, mut line) = mpsc::unbounded_channel::<(Instant, Vec<u8>)>();
    let reading = async move {
        let mut buffer = Vec::with_capacity(64 << 10);
        while from.read_buf(&mut buffer).await? > 0 {
            let _ = sender.send((Instant::now() + ROUND_TRIP / 2, buffer.clone()));
            buffer.clear();
        }
        // The writer ends once the line is closed and empty.
        drop(sender);
        io::Result::Ok(())
    };
    let writing = async move {
        while let Some((due, chunk)) = line.recv().await {
            sleep_until(due).await;
            to.write_all(&chunk).await?;
        }
        to.shutdown().await
    };
    tokio::try_join!(reading, writing).map(drop)
}

//! Accepts connections, times out stalled clients, and shuts down gracefully.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use futures_util::FutureExt;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::HttpServer;
use crate::disk;

/// Further clients wait in the listen backlog.
const MAX_CONNECTIONS: usize = 10_000;
/// The pause after a failed accept, which mostly means that file descriptors have run out.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(250);
/// How long the remainder of a refused request is read and thrown away.
const LINGER: Duration = Duration::from_secs(5);

pub(super) async fn accept(
    listener: TcpListener,
    router: Router,
    HttpServer { engine, settings, .. }: &HttpServer,
    stop: impl Future<Output = ()>,
) {
    let mut stop = pin!(stop);
    let mut connections = JoinSet::new();
    let stopping = watch::Sender::new(false);
    loop {
        tokio::select! {
            () = &mut stop => break,
            Some(_) = connections.join_next() => {}
            stream = next_stream(&listener), if connections.len() < MAX_CONNECTIONS => {
                connections.spawn(serve(stream, router.clone(), settings.client_timeout, stopping.subscribe()));
            }
        }
    }
    drop(listener);
    stopping.send_replace(true);
    tracing::info!("stopping");
    let finished = async {
        while connections.join_next().await.is_some() {}
        engine.finish_calls().await;
    };
    if timeout(settings.stop_timeout, finished).await.is_err() {
        tracing::warn!(connections = connections.len(), "requests that did not finish in time are cut off");
    }
}

async fn next_stream(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::warn!(cause = disk::describe_error(&error), "cannot accept a connection");
                sleep(ACCEPT_BACKOFF).await;
            }
        }
    }
}

async fn serve(
    mut stream: TcpStream,
    router: Router,
    client_timeout: Duration,
    mut stopping: watch::Receiver<bool>,
) {
    let _ = stream.set_nodelay(true);
    let router = TowerToHyperService::new(router);
    let is_handling = watch::Sender::new(false);
    let service = service_fn(|request| {
        let is_handling = is_handling.clone();
        is_handling.send_replace(true);
        router.call(request).inspect(move |_| _ = is_handling.send_replace(false))
    });
    let exchange = async {
        let mut connection = pin!(http1::Builder::new().serve_connection(TokioIo::new(&mut stream), service));
        tokio::select! {
            // A request that has already arrived is answered.
            biased;
            _ = &mut connection => return,
            _ = stopping.wait_for(|is_stopping| *is_stopping) => connection.as_mut().graceful_shutdown(),
        }
        let _ = connection.await;
    };
    tokio::select! {
        () = exchange => {}
        () = stalled(is_handling.subscribe(), client_timeout) => return,
    }
    // Closing with bytes unread would reset the connection, and the client might never see why it was refused.
    let mut sink = tokio::io::sink();
    tokio::select! {
        _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut sink)) => {}
        _ = stopping.wait_for(|is_stopping| *is_stopping) => {}
    }
}

/// Completes once a client has taken too long to read its last response and send the head of its next request.
async fn stalled(mut is_handling: watch::Receiver<bool>, client_timeout: Duration) {
    while is_handling.wait_for(|is_handling| !is_handling).await.is_ok() {
        if timeout(client_timeout, is_handling.changed()).await.is_err() {
            return;
        }
    }
}

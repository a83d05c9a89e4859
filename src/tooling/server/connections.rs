//! Accepts connections, ends those whose client keeps us waiting, and stops gracefully.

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

use super::Server;
use crate::disk;

/// Further clients wait in the system's queue.
const MOST_CONNECTIONS: usize = 10_000;
/// The rest after a failure to accept, which mostly means that file descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);
/// How long the remainder of a refused request is read and thrown away.
const LINGER: Duration = Duration::from_secs(5);

pub(super) async fn accept(
    listener: TcpListener,
    router: Router,
    Server { engine, settings, .. }: &Server,
    stop: impl Future<Output = ()>,
) {
    let (mut stop, mut connections, stopping) = (pin!(stop), JoinSet::new(), watch::Sender::new(false));
    loop {
        tokio::select! {
            () = &mut stop => break,
            Some(_) = connections.join_next() => {}
            stream = next(&listener), if connections.len() < MOST_CONNECTIONS => {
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

async fn next(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::warn!(cause = disk::cause(&error), "cannot accept a connection");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn serve(
    mut stream: TcpStream,
    router: Router,
    patience: Duration,
    mut stopping: watch::Receiver<bool>,
) {
    let _ = stream.set_nodelay(true);
    let (router, is_our_turn) = (TowerToHyperService::new(router), watch::Sender::new(false));
    let service = service_fn(|request| {
        let is_our_turn = is_our_turn.clone();
        is_our_turn.send_replace(true);
        router.call(request).inspect(move |_| _ = is_our_turn.send_replace(false))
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
        () = stalled(is_our_turn.subscribe(), patience) => return,
    }
    // Closing with bytes unread would reset the connection, and the client might never see why it was refused.
    let mut sink = tokio::io::sink();
    tokio::select! {
        _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut sink)) => {}
        _ = stopping.wait_for(|is_stopping| *is_stopping) => {}
    }
}

/// Ends once a client has taken too long to read its last answer and send the head of its next request.
async fn stalled(mut is_our_turn: watch::Receiver<bool>, patience: Duration) {
    while is_our_turn.wait_for(|ours| !ours).await.is_ok() {
        if timeout(patience, is_our_turn.changed()).await.is_err() {
            return;
        }
    }
}

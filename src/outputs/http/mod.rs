//! The routes. Each answers from the latest Status, and none changes anything.

mod connections;
pub mod gzip;

use std::{
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Instant,
};

use axum::{
    Router,
    body::Body,
    extract::{Path, State},
    response::{IntoResponse, Response},
    routing::get,
};
use bytes::Bytes;
use http::{
    HeaderMap, StatusCode, Uri,
    header::{
        CACHE_CONTROL, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, VARY, X_CONTENT_TYPE_OPTIONS,
    },
};
use prometheus::Registry;
use tokio::{net::TcpListener, sync::watch};

use super::{log, metrics, page};
use crate::{
    config::{Config, Live},
    model::{Status, Verdict, series::Families},
};

const TEXT: &str = "text/plain; charset=utf-8";

#[derive(Clone)]
pub struct Published {
    pub status: Arc<Status>,
    /// False before the first full sample.
    pub is_sampled: bool,
}

/// All that the routes answer from.
pub struct Site {
    config: Live,
    published: watch::Receiver<Published>,
    /// The series that other parts of the agent keep up to date themselves.
    registry: Registry,
    is_demo: bool,
    rendered: Mutex<RenderedMetrics>,
    trends: Mutex<page::Trends>,
}

/// The text of a Status's series, which serves until the Status or the settings are replaced.
#[derive(Default)]
struct RenderedMetrics {
    families: Families,
    status: Weak<Status>,
    config: Weak<Config>,
    text: Bytes,
}

impl Site {
    pub fn new(
        config: Live,
        published: watch::Receiver<Published>,
        registry: Registry,
        is_demo: bool,
    ) -> Self {
        registry.register(Box::new(log::DROPPED_LINES.clone())).expect("its name is not taken");
        Self {
            config,
            published,
            registry,
            is_demo,
            rendered: Mutex::default(),
            trends: Mutex::default(),
        }
    }

    fn status(&self) -> Arc<Status> {
        self.published.borrow().status.clone()
    }

    fn trends(&self) -> MutexGuard<'_, page::Trends> {
        self.trends.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn status_metrics(&self) -> Bytes {
        let (status, config) = (self.status(), self.config.now());
        let mut rendered = self.rendered.lock().unwrap_or_else(PoisonError::into_inner);
        if rendered.status.as_ptr() != Arc::as_ptr(&status)
            || rendered.config.as_ptr() != Arc::as_ptr(&config)
        {
            rendered.status = Arc::downgrade(&status);
            rendered.config = Arc::downgrade(&config);
            rendered.text = metrics::render(&status, &config, &mut rendered.families);
        }
        rendered.text.clone()
    }
}

pub async fn serve(listener: TcpListener, site: Site) {
    let site = Arc::new(site);
    tokio::spawn(render_ahead(site.clone()));
    let routes = Router::new()
        .route("/", get(status_page))
        .route("/metrics", get(scrape))
        .route("/health", get(health))
        .route("/livez", get(alive))
        .route("/readyz", get(alive))
        .route("/runbook/{code}", get(runbook_entry))
        .with_state(site);
    connections::accept(listener, routes).await;
}

/// Renders the series of each new Status at once, so that a scrape finds them ready, and notes its
/// readings for the page's plots.
async fn render_ahead(site: Arc<Site>) {
    let (mut published, started) = (site.published.clone(), Instant::now());
    let mut was_unhealthy = false;
    while published.changed().await.is_ok() {
        // A cordon that is due goes first. It takes several requests, and shares our thread.
        let is_unhealthy = site.status().assessment.verdict == Verdict::Unhealthy;
        if is_unhealthy && !was_unhealthy {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
        was_unhealthy = is_unhealthy;
        tokio::task::yield_now().await;
        site.status_metrics();
        site.trends().record(
            &site.status().snapshot,
            site.config.now().interval,
            started.elapsed(),
        );
    }
}

fn answer(code: StatusCode, content_type: &'static str, body: impl Into<Body>) -> Response {
    let headers = [
        (CONTENT_TYPE, content_type),
        (CACHE_CONTROL, "no-store"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (code, headers, body.into()).into_response()
}

async fn status_page(State(site): State<Arc<Site>>) -> Response {
    answer(
        StatusCode::OK,
        "text/html; charset=utf-8",
        page::render(&site.status(), &site.config.now(), &site.trends(), site.is_demo),
    )
}

async fn scrape(State(site): State<Arc<Site>>, headers: HeaderMap) -> Response {
    // As two parts, so that slow clients share the large one and get no copy each.
    let mut parts = vec![site.status_metrics(), metrics::encode(&site.registry.gather()).into()];
    let encoding = gzip::is_accepted(&headers).then_some([(CONTENT_ENCODING, "gzip")]);
    if encoding.is_some() {
        parts = vec![gzip::compress(&parts)];
    }
    let length: usize = parts.iter().map(Bytes::len).sum();
    let body = Body::from_stream(futures::stream::iter(parts.into_iter().map(Ok::<_, Infallible>)));
    let response = answer(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", body);
    ([(CONTENT_LENGTH, length)], [(VARY, "accept-encoding")], encoding, response).into_response()
}

async fn health(State(site): State<Arc<Site>>, uri: Uri) -> Response {
    let Published { status, is_sampled } = site.published.borrow().clone();
    let is_refused = match status.assessment.verdict {
        Verdict::Unhealthy => true,
        Verdict::Unknown => is_strict(uri.query().unwrap_or_default()) || !is_sampled,
        Verdict::Healthy | Verdict::Degraded => false,
    };
    let code = if is_refused { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
    answer(
        code,
        "application/json",
        serde_json::to_vec(&status.report()).expect("a report is plain data"),
    )
}

pub fn is_strict(query: &str) -> bool {
    query.split('&').any(|pair| {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        name == "strict" && !["0", "false"].contains(&value)
    })
}

/// The agent has one thread, so an answer shows that its main loop is not blocked.
async fn alive() -> Response {
    answer(StatusCode::OK, TEXT, "ok\n")
}

async fn runbook_entry(State(site): State<Arc<Site>>, Path(code): Path<String>) -> Response {
    match site.config.now().codes.explain(&code) {
        Some(entry) => answer(StatusCode::OK, TEXT, entry.to_string()),
        None => answer(StatusCode::NOT_FOUND, TEXT, "no such finding code\n"),
    }
}

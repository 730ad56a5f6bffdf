//! One gRPC call to the kubelet. A whole gRPC library would be too much for a single call.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use http::{HeaderMap, Request};
use tokio::net::UnixStream;

use super::messages::{EMPTY_REQUEST, PodList};

const DEADLINE: Duration = Duration::from_secs(5);
/// gRPC's customary limit. A pod takes about 100 bytes.
const MAX_ANSWER_BYTES: usize = 4 << 20;

pub async fn list_pods(stream: UnixStream) -> Result<PodList> {
    let exchange = async {
        let (client, connection) = h2::client::handshake(stream).await?;
        let drive = async {
            // The call itself reports a connection that ends early.
            let _ = connection.await;
            std::future::pending().await
        };
        tokio::select! {
            body = call(client) => PodList::from_body(&body?),
            never = drive => never,
        }
    };
    let answer = tokio::time::timeout(DEADLINE, exchange).await;
    answer.unwrap_or_else(|_| bail!("no answer within {DEADLINE:?}"))
}

async fn call(client: h2::client::SendRequest<Bytes>) -> Result<Vec<u8>> {
    let request = Request::post("http://localhost/v1.PodResourcesLister/List")
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .body(())?;
    let mut client = client.ready().await?;
    let (response, mut sending) = client.send_request(request, false)?;
    sending.send_data(Bytes::from_static(EMPTY_REQUEST), true)?;

    let (head, mut receiving) = response.await?.into_parts();
    ensure!(head.status.is_success(), "the kubelet answered {}", head.status);
    let mut body = Vec::new();
    while let Some(chunk) = receiving.data().await.transpose()? {
        ensure!(
            body.len() + chunk.len() <= MAX_ANSWER_BYTES,
            "the answer is larger than the limit of {MAX_ANSWER_BYTES} bytes"
        );
        body.extend_from_slice(&chunk);
        receiving.flow_control().release_capacity(chunk.len())?;
    }
    // A refusal has its status among the headers, and no trailers.
    check_status(&receiving.trailers().await?.unwrap_or(head.headers))?;
    Ok(body)
}

pub fn check_status(fields: &HeaderMap) -> Result<()> {
    let text = |name| fields.get(name).and_then(|value| value.to_str().ok());
    let status = text("grpc-status").context("the answer has no gRPC status")?;
    let reason = text("grpc-message").unwrap_or_default();
    ensure!(status == "0", "the kubelet answered gRPC status {status:.8}: {reason:.200}");
    Ok(())
}

//! Signature Version 4.

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings,
    UriPathNormalizationMode,
};
use aws_sigv4::sign::v4::SigningParams;

use super::api::Api;
use crate::error::{Error, Result};
use crate::http::Request;

pub(super) fn sign(
    request: &mut Request,
    credentials: Credentials,
    api: Api,
    region: &str,
    time: SystemTime,
) -> Result<()> {
    let mut settings = SigningSettings::default();
    if api == Api::S3 {
        settings.percent_encoding_mode = PercentEncodingMode::Single;
        settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
    }
    let identity = credentials.into();
    let parameters = SigningParams::builder()
        .identity(&identity)
        .region(region)
        .name(api.name)
        .time(time)
        .settings(settings)
        .build()
        .map_err(unsigned)?;
    let headers = (request.headers.iter())
        .filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let signable = SignableRequest::new(
        request.method.as_str(),
        request.url.as_str(),
        headers,
        SignableBody::Bytes(&request.body),
    )
    .map_err(unsigned)?;
    let (signed, _) = aws_sigv4::http_request::sign(signable, &parameters.into())
        .map_err(unsigned)?
        .into_parts();
    signed
        .headers()
        .try_for_each(|(name, value)| request.set_header(name, value))
}

fn unsigned(reason: impl std::fmt::Display) -> Error {
    Error::failed(format!("cannot sign the request: {reason}"))
}

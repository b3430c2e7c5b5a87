//! The protocol of a request, as its content type declares it.

use http::HeaderValue;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Codec {
    Json,
    Proto,
}

impl Codec {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Proto => "application/proto",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Grpc,
    Connect(Codec),
    /// Any other content type, or none.
    PlainHttp,
}

impl Protocol {
    pub fn from_content_type(content_type: Option<&HeaderValue>) -> Self {
        let value = content_type.map_or(&[][..], HeaderValue::as_bytes);
        let media_type = value
            .split(|&byte| byte == b';')
            .next()
            .unwrap_or_default()
            .trim_ascii();

        for (name, protocol) in [
            ("application/grpc", Self::Grpc),
            ("application/grpc+proto", Self::Grpc),
            (Codec::Json.content_type(), Self::Connect(Codec::Json)),
            (Codec::Proto.content_type(), Self::Connect(Codec::Proto)),
        ] {
            if media_type.eq_ignore_ascii_case(name.as_bytes()) {
                return protocol;
            }
        }
        Self::PlainHttp
    }
}

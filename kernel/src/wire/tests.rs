//! Checks the wire format against "The Wire Protocol" in the Jupyter messaging specification.

use super::*;

const KEY: &str = "secret";
const PARTS: [&str; 4] =
    [r#"{"msg_id":"1","msg_type":"execute_request"}"#, "{}", r#"{"cell":7}"#, r#"{"code":"1 + 1"}"#];
/// What `jupyter_client.session.Session.sign` returns for `KEY` and `PARTS`.
const SIGNATURE: &str = "4c507e403f1f11086da52f3d94f24030c4497fd2200b437e1e72701302b9765b";

fn signer_with(key: &str, scheme: &str) -> Result<Signer, Error> {
    Signer::new(&serde_json::from_value(json!({
        "ip": "127.0.0.1", "transport": "tcp", "key": key, "signature_scheme": scheme,
        "shell_port": 0, "iopub_port": 0, "stdin_port": 0, "control_port": 0, "hb_port": 0,
    }))?)
}

fn signer(key: &str) -> Signer {
    signer_with(key, "hmac-sha256").expect("the scheme is supported")
}

fn frames(signature: &str, parts: [&str; 4]) -> Vec<Bytes> {
    ["peer", "<IDS|MSG>", signature].into_iter().chain(parts).map(|frame| frame.to_owned().into()).collect()
}

fn read(signer: &Signer, frames: Vec<Bytes>) -> Option<Request> {
    signer.read(frames.try_into().expect("there is a frame"))
}

fn parse(frame: &[u8]) -> Value {
    serde_json::from_slice(frame).expect("the frame is JSON")
}

#[test]
fn reads_a_message_signed_by_jupyter_client() {
    let request = read(&signer(KEY), frames(SIGNATURE, PARTS)).expect("the signature is right");
    assert_eq!(request.identities, ["peer"]);
    assert_eq!(request.kind(), "execute_request");
    assert_eq!(request.metadata, json!({"cell": 7}));
    assert_eq!(request.content, json!({"code": "1 + 1"}));
    assert!(request.buffers.is_empty());
}

#[test]
fn writes_frames_in_the_specified_order() {
    let payload = Payload { content: r#"{"c":1}"#.into(), metadata: r#"{"m":2}"#.into(), buffers: vec![vec![0, 255]] };
    let route = ["outer", "inner"].map(Bytes::from);
    let sent = signer(KEY).write(&route, "execute_reply", &json!({"msg_id": "1"}), payload).into_vec();
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, KEY.as_bytes()), &sent[4..8].concat());
    let signature: String = tag.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(sent[..4], ["outer", "inner", "<IDS|MSG>", &signature]);
    assert_eq!(parse(&sent[4])["msg_type"], "execute_reply");
    assert_eq!(sent[5..8], [r#"{"msg_id":"1"}"#, r#"{"m":2}"#, r#"{"c":1}"#]);
    assert_eq!(sent[8..], [vec![0, 255]]);
}

#[test]
fn headers_are_complete_and_share_a_session_but_not_an_id() {
    let signer = signer(KEY);
    let header = |signer: &Signer| parse(&signer.write(&[], "status", &Value::Null, json!({}).into()).into_vec()[2]);
    let (first, second) = (header(&signer), header(&signer.clone()));
    for field in ["msg_id", "session", "username", "date", "msg_type", "version"] {
        assert!(first[field].is_string(), "{field} is missing from {first}");
    }
    assert_eq!(first["session"], second["session"]);
    assert_ne!(first["msg_id"], second["msg_id"]);
}

#[test]
fn a_message_without_a_parent_has_an_empty_parent_header() {
    assert_eq!(signer(KEY).write(&[], "status", &Value::Null, json!({}).into()).into_vec()[3], "{}");
}

#[test]
fn messages_survive_a_round_trip() {
    let all_buffers = [b"<IDS|MSG>".to_vec(), Vec::new(), (0..=255).collect()];
    let all_identities = [Bytes::from_static(&[0, 128, 255]), Bytes::from("peer")];
    for key in [KEY, ""] {
        for text in ["", "<IDS|MSG>", "\"\\\n\0 é 𝛑"] {
            for (identities, buffers) in (0..=2).flat_map(|a| (0..=3).map(move |b| (a, b))) {
                let (route, buffers, content) =
                    (&all_identities[..identities], &all_buffers[..buffers], json!({"text": text}));
                let payload = Payload { buffers: buffers.to_vec(), ..content.clone().into() };
                let sent = signer(key).write(route, "comm_msg", &Value::Null, payload);
                let request = signer(key).read(sent).expect("the keys agree");
                assert_eq!((request.kind(), &request.content), ("comm_msg", &content));
                assert_eq!(request.identities, route);
                assert_eq!(request.buffers, buffers);
            }
        }
    }
}

#[test]
fn changing_any_byte_after_the_identities_invalidates_a_message() {
    let valid = frames(SIGNATURE, PARTS);
    for (frame, byte) in (1..valid.len()).flat_map(|frame| (0..valid[frame].len()).map(move |byte| (frame, byte))) {
        let (mut changed, mut bytes) = (valid.clone(), valid[frame].to_vec());
        bytes[byte] ^= 1;
        changed[frame] = bytes.into();
        assert!(read(&signer(KEY), changed).is_none(), "byte {byte} of frame {frame}");
    }
}

#[test]
fn buffers_are_not_signed() {
    let request = read(&signer(KEY), [frames(SIGNATURE, PARTS), vec!["extra".into()]].concat());
    assert_eq!(request.expect("the signature is right").buffers, ["extra"]);
}

#[test]
fn a_wrong_or_missing_signature_is_refused() {
    assert!(read(&signer("another key"), frames(SIGNATURE, PARTS)).is_none());
    for signature in ["", "not hexadecimal", &SIGNATURE[..32]] {
        assert!(read(&signer(KEY), frames(signature, PARTS)).is_none(), "{signature:?}");
    }
}

#[test]
fn a_message_with_missing_frames_is_refused() {
    let valid = frames(SIGNATURE, PARTS);
    for key in [KEY, ""] {
        for index in 1..valid.len() {
            assert!(read(&signer(key), valid[..index].to_vec()).is_none(), "the first {index} frames");
            assert!(read(&signer(key), [&valid[..index], &valid[index + 1..]].concat()).is_none(), "without {index}");
        }
    }
}

#[test]
fn the_header_must_be_an_object() {
    for header in ["", "{", "[]", "null", "3"] {
        assert!(read(&signer(""), frames("", [header, "{}", "{}", "{}"])).is_none(), "{header:?}");
    }
}

#[test]
fn a_request_with_unreadable_content_is_delivered_so_that_it_gets_a_reply() {
    let request = read(&signer(""), frames("", [PARTS[0], "{}", "{", "{"])).expect("the header is valid");
    assert_eq!((request.metadata, request.content), (Value::Null, Value::Null));
}

#[test]
fn an_empty_key_disables_authentication() {
    let signer = signer_with("", "").expect("no scheme is needed");
    assert_eq!(signer.write(&[], "status", &Value::Null, json!({}).into()).into_vec()[1], "");
    for signature in ["", "", "anything"] {
        assert!(read(&signer, frames(signature, PARTS)).is_some());
    }
}

#[test]
fn other_signature_schemes_are_refused() {
    assert!(matches!(signer_with(KEY, "hmac-md5"), Err(Error::Scheme(scheme)) if scheme == "hmac-md5"));
}

#[test]
fn a_replay_is_refused_on_every_channel() {
    let (shell, message) = (signer(KEY), frames(SIGNATURE, PARTS));
    let control = shell.clone();
    assert!(read(&shell, message.clone()).is_some());
    assert!(read(&shell, message.clone()).is_none());
    assert!(read(&control, message.clone()).is_none());
    assert!(read(&shell, [&["other peer".into()], &message[1..], &["buffer".into()]].concat()).is_none());
}

#[test]
fn the_replay_filter_is_bounded_and_keeps_the_latest_generation() {
    let (mut filter, total) = (ReplayFilter::default(), 2 * GENERATION_SIZE + 10);
    let mut insert = |index: usize| filter.insert(&[index.to_string().into()]);
    assert!((0..total).all(&mut insert));
    assert!(!(total - GENERATION_SIZE..total).any(&mut insert));
    assert!(insert(0));
}

#[test]
fn only_requests_have_replies() {
    let reply = |kind: Value| Request { header: json!({"msg_type": kind}), ..Request::default() }.reply_kind();
    assert_eq!(reply("kernel_info_request".into()).as_deref(), Some("kernel_info_reply"));
    assert_eq!([reply("comm_msg".into()), reply("input_reply".into()), reply(3.into())], [None, None, None]);
}

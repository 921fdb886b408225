//! A model server that speaks the four wire formats. It makes the tool calls that a trial queues, then says "noted".

use std::{
    collections::VecDeque,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use git_handoff::base::id::Id;
use serde_json::{Value, json};

pub const REPLY: &str = "noted";

type Call = (String, Value);
/// The events of an answer that makes this call, or else replies.
type Format = fn(Option<Call>) -> Vec<Value>;

#[derive(Default)]
struct Script {
    calls: VecDeque<Call>,
    /// The bodies of those that offered tools, which a request for a title does not.
    requests: Vec<String>,
}

#[derive(Clone)]
pub struct Stub {
    pub url: String,
    script: Arc<Mutex<Script>>,
}

impl Stub {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let stub = Self { url: format!("http://{}", listener.local_addr().unwrap()), script: Arc::default() };
        let server = stub.clone();
        thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let server = server.clone();
                thread::spawn(move || server.serve(&connection));
            }
        });
        stub
    }

    pub fn queue(&self, tool: &str, input: Value) {
        self.script.lock().unwrap().calls.push_back((tool.into(), input));
    }

    pub fn requests(&self) -> Vec<String> {
        self.script.lock().unwrap().requests.clone()
    }

    fn serve(&self, mut connection: &TcpStream) -> io::Result<()> {
        let mut input = BufReader::new(connection);
        let head: Vec<String> =
            input.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let length =
            head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length:")?.trim().parse().ok());
        let mut body = String::new();
        input.take(length.unwrap_or(0)).read_to_string(&mut body)?;
        let (kind, answer) = self.answer(head.first().map_or("", String::as_str), body);
        write!(
            connection,
            "HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{answer}",
            answer.len()
        )
    }

    fn answer(&self, request_line: &str, body: String) -> (&'static str, String) {
        let formats: [(&str, Format); 4] = [
            ("/messages", messages),
            ("/responses", responses),
            ("/chat/completions", chat),
            (":streamGenerateContent", gemini),
        ];
        let Some((_, format)) =
            formats.iter().find(|(path, _)| request_line.contains(path) && !request_line.contains("count"))
        else {
            let mut plain = gemini(None).remove(0);
            (plain["input_tokens"], plain["totalTokens"], plain["models"]) = (1.into(), 1.into(), json!([]));
            return ("application/json", plain.to_string());
        };
        let has_tools = serde_json::from_str::<Value>(&body).is_ok_and(|request| request["tools"][0].is_object());
        let mut script = self.script.lock().unwrap();
        let call = has_tools.then(|| script.calls.pop_front()).flatten();
        script.requests.extend(has_tools.then_some(body));
        let frame = |event: &Value| match event["type"].as_str() {
            Some(name) => format!("event: {name}\ndata: {event}\n\n"),
            None => format!("data: {}\n\n", event.as_str().map_or_else(|| event.to_string(), Into::into)),
        };
        ("text/event-stream", format(call).iter().map(frame).collect())
    }
}

fn id(kind: &str) -> String {
    format!("{kind}_{}", Id::random())
}

fn messages(call: Option<Call>) -> Vec<Value> {
    let (block, delta, stop) = match call {
        Some((name, input)) => (
            json!({ "type": "tool_use", "id": id("toolu"), "name": name, "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": input.to_string() }),
            "tool_use",
        ),
        None => (json!({ "type": "text", "text": "" }), json!({ "type": "text_delta", "text": REPLY }), "end_turn"),
    };
    let usage = json!({ "input_tokens": 1, "output_tokens": 1 });
    let message = json!({ "id": id("msg"), "type": "message", "role": "assistant", "model": "stub", "content": [], "usage": usage });
    vec![
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ]
}

fn responses(call: Option<Call>) -> Vec<Value> {
    let item = match call {
        Some((name, input)) => {
            let (namespace, name) =
                name.split_once('.').map_or((None, &*name), |(namespace, name)| (Some(namespace), name));
            json!({ "type": "function_call", "call_id": id("call"), "namespace": namespace, "name": name, "arguments": input.to_string() })
        }
        None => {
            json!({ "type": "message", "id": id("msg"), "role": "assistant", "content": [{ "type": "output_text", "text": REPLY }] })
        }
    };
    let response = json!({ "id": id("resp") });
    vec![
        json!({ "type": "response.created", "response": response }),
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": response }),
    ]
}

fn chat(call: Option<Call>) -> Vec<Value> {
    let (delta, reason) = match call {
        Some((name, input)) => {
            let function = json!({ "name": name, "arguments": input.to_string() });
            (
                json!({ "tool_calls": [{ "index": 0, "id": id("call"), "type": "function", "function": function }] }),
                "tool_calls",
            )
        }
        None => (json!({ "content": REPLY }), "stop"),
    };
    vec![
        json!({ "id": id("chat"), "choices": [{ "index": 0, "delta": delta, "finish_reason": reason }] }),
        "[DONE]".into(),
    ]
}

fn gemini(call: Option<Call>) -> Vec<Value> {
    let part =
        call.map_or(json!({ "text": REPLY }), |(name, args)| json!({ "functionCall": { "name": name, "args": args } }));
    vec![json!({ "candidates": [{ "content": { "role": "model", "parts": [part] }, "finishReason": "STOP" }] })]
}

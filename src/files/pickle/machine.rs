//! The pickle stack machine, for protocols 0 to 5.

use std::collections::HashMap;

use super::{Id, Object, Pickle, Value};
use crate::Result;
use crate::data::limits::MAX_PICKLE_OPERATIONS;
use crate::error::invalid;
use crate::files::source::damaged;

const STOP: u8 = b'.';

impl Pickle {
    /// Parses one pickle from the front of `input`, and leaves the rest there.
    pub fn parse(input: &mut &[u8]) -> Result<Self> {
        let mut machine = Machine { input, ..Machine::default() };
        for _ in 0..MAX_PICKLE_OPERATIONS {
            let offset = input.len() - machine.input.len();
            let broken = || damaged(format_args!("the pickle cannot be read at byte {offset}"));
            let [opcode] = machine.bytes().ok_or_else(broken)?;
            if opcode == STOP {
                let root = machine.stack.pop().ok_or_else(broken)?;
                *input = machine.input;
                return Ok(Self { values: machine.values, root });
            }
            machine.step(opcode).ok_or_else(broken)?;
        }
        Err(invalid!("the pickle passes the limit of {MAX_PICKLE_OPERATIONS} operations; save only arrays in it"))
    }
}

#[derive(Default)]
struct Machine<'a> {
    input: &'a [u8],
    values: Vec<Value>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<u64, Id>,
}

impl<'a> Machine<'a> {
    /// Runs one operation. The opcodes are those of Python's `pickletools`.
    fn step(&mut self, opcode: u8) -> Option<()> {
        match opcode {
            0x80 => _ = self.bytes::<1>()?, // PROTO
            0x95 => _ = self.bytes::<8>()?, // FRAME
            0x98 => {}                      // READONLY_BUFFER
            b'(' => self.marks.push(self.stack.len()),
            b'0' => _ = self.stack.pop()?,
            b'1' => _ = self.pop_to_mark()?,
            b'2' => self.stack.push(*self.stack.last()?),
            // PUT, BINPUT, LONG_BINPUT, MEMOIZE
            b'p' | b'q' | b'r' | 0x94 => {
                let key = if opcode == 0x94 { self.memo.len() as u64 } else { self.memo_key(opcode)? };
                self.memo.insert(key, *self.stack.last()?);
            }
            // GET, BINGET, LONG_BINGET
            b'g' | b'h' | b'j' => {
                let key = self.memo_key(opcode)?;
                self.stack.push(*self.memo.get(&key)?);
            }
            // APPEND, APPENDS, ADDITEMS
            b'a' | b'e' | 0x90 => {
                let added = if opcode == b'a' { self.pop(1)? } else { self.pop_to_mark()? };
                if let Value::List(items) = self.top()? {
                    items.extend(added);
                }
            }
            // SETITEM, SETITEMS
            b's' | b'u' => {
                let added = if opcode == b's' { self.pop(2)? } else { self.pop_to_mark()? };
                self.top_object()?.items.extend(pairs(&added));
            }
            // BUILD
            b'b' => {
                let state = self.stack.pop()?;
                self.top_object()?.state = Some(state);
            }
            _ => {
                let value = self.construct(opcode)?;
                self.stack.push(self.values.len());
                self.values.push(value);
            }
        }
        Some(())
    }

    /// Runs an operation that makes a new value.
    fn construct(&mut self, opcode: u8) -> Option<Value> {
        Some(match opcode {
            b'N' => Value::Other,
            b'F' => self.line().map(|_| Value::Other)?,
            b'G' => self.bytes::<8>().map(|_| Value::Other)?,
            0x88 | 0x89 => Value::Int((opcode == 0x88).into()),
            b'I' | b'L' => self.text_line()?.trim_end_matches('L').parse().map_or(Value::Other, Value::Int),
            b'J' => Value::Int(i32::from_le_bytes(self.bytes()?).into()),
            b'K' => Value::Int(self.unsigned(1)? as i64),
            b'M' => Value::Int(self.unsigned(2)? as i64),
            0x8a => long(self.counted(1)?),
            0x8b => long(self.counted(4)?),
            b'S' => Value::Bytes(unquote(self.line()?)?),
            b'U' | b'C' => Value::Bytes(self.counted(1)?.into()),
            b'T' | b'B' => Value::Bytes(self.counted(4)?.into()),
            0x8e | 0x96 => Value::Bytes(self.counted(8)?.into()),
            b'V' => Value::Text(unescape_unicode(self.line()?)?),
            0x8c => Value::Text(String::from_utf8_lossy(self.counted(1)?).into()),
            b'X' => Value::Text(String::from_utf8_lossy(self.counted(4)?).into()),
            0x8d => Value::Text(String::from_utf8_lossy(self.counted(8)?).into()),
            b']' | b')' | 0x8f => Value::List(Vec::new()),
            b'l' | b't' | 0x91 => Value::List(self.pop_to_mark()?),
            0x85..=0x87 => Value::List(self.pop(usize::from(opcode - 0x84))?),
            b'}' => Value::Object(Object::default()),
            b'd' => Value::Object(Object { items: pairs(&self.pop_to_mark()?).collect(), ..Object::default() }),
            b'c' => Value::Global(format!("{}.{}", self.text_line()?, self.text_line()?)),
            // STACK_GLOBAL. A name is copied, so a long one that is shared must not be.
            0x93 => match self.pop(2)?.iter().map(|&id| &self.values[id]).collect::<Vec<_>>()[..] {
                [Value::Text(module), Value::Text(name)] => Value::Global(format!("{module:.100}.{name:.100}")),
                _ => return None,
            },
            // REDUCE, NEWOBJ
            b'R' | 0x81 => Value::Object(Object { call: pairs(&self.pop(2)?).next(), ..Object::default() }),
            b'Q' => Value::Persistent(self.stack.pop()?),
            _ => return None,
        })
    }

    fn top(&mut self) -> Option<&mut Value> {
        Some(&mut self.values[*self.stack.last()?])
    }

    fn top_object(&mut self) -> Option<&mut Object> {
        if let Value::Object(object) = self.top()? { Some(object) } else { None }
    }

    fn pop(&mut self, count: usize) -> Option<Vec<Id>> {
        Some(self.stack.split_off(self.stack.len().checked_sub(count)?))
    }

    fn pop_to_mark(&mut self) -> Option<Vec<Id>> {
        let mark = self.marks.pop()?;
        self.pop(self.stack.len().checked_sub(mark)?)
    }

    fn memo_key(&mut self, opcode: u8) -> Option<u64> {
        match opcode {
            b'p' | b'g' => self.text_line()?.parse().ok(),
            b'q' | b'h' => self.unsigned(1),
            _ => self.unsigned(4),
        }
    }

    fn bytes<const COUNT: usize>(&mut self) -> Option<[u8; COUNT]> {
        self.input.split_off(..COUNT)?.try_into().ok()
    }

    fn unsigned(&mut self, size: usize) -> Option<u64> {
        Some(self.input.split_off(..size)?.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    /// Bytes that follow their count, which itself takes `size` bytes.
    fn counted(&mut self, size: usize) -> Option<&'a [u8]> {
        let count = self.unsigned(size)?.try_into().ok()?;
        self.input.split_off(..count)
    }

    /// Git on Windows takes protocol 0 for text, and gives its lines carriage returns.
    fn line(&mut self) -> Option<&'a [u8]> {
        let length = self.input.iter().position(|&byte| byte == b'\n')?;
        let line = &self.input.split_off(..=length)?[..length];
        Some(line.strip_suffix(b"\r").unwrap_or(line))
    }

    fn text_line(&mut self) -> Option<&'a str> {
        str::from_utf8(self.line()?).ok()
    }
}

fn pairs(ids: &[Id]) -> impl Iterator<Item = (Id, Id)> {
    ids.as_chunks().0.iter().map(|&[first, second]| (first, second))
}

/// A little-endian two's-complement integer.
fn long(bytes: &[u8]) -> Value {
    let sign = bytes.last().map_or(0, |&byte| i64::from(byte as i8) >> 8);
    if bytes.len() > 8 {
        Value::Other
    } else {
        Value::Int(bytes.iter().rfold(sign, |value, &byte| value << 8 | i64::from(byte)))
    }
}

fn hexadecimal(rest: &mut &[u8], digits: usize) -> Option<u32> {
    u32::from_str_radix(str::from_utf8(rest.split_off(..digits)?).ok()?, 16).ok()
}

/// Undoes Python 2's `repr` of a string.
fn unquote(quoted: &[u8]) -> Option<Vec<u8>> {
    let (mut rest, mut bytes) = (quoted.get(1..quoted.len().checked_sub(1)?)?, Vec::new());
    while let Some(&byte) = rest.split_off_first() {
        let escaped = if byte == b'\\' { Some(*rest.split_off_first()?) } else { None };
        bytes.push(match escaped {
            Some(b'x') => hexadecimal(&mut rest, 2)? as u8,
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            Some(b't') => b'\t',
            other => other.unwrap_or(byte),
        });
    }
    Some(bytes)
}

/// Undoes Python's `raw-unicode-escape`.
fn unescape_unicode(mut rest: &[u8]) -> Option<String> {
    let mut text = String::new();
    while let Some(&byte) = rest.split_off_first() {
        text.push(match (byte, rest) {
            (b'\\', [width @ (b'u' | b'U'), digits @ ..]) => {
                rest = digits;
                char::from_u32(hexadecimal(&mut rest, if *width == b'u' { 4 } else { 8 })?)?
            }
            _ => byte.into(),
        });
    }
    Some(text)
}

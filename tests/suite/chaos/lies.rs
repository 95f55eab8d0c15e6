//! Turns a server's true answer into a wrong one that it can really give. Each keeps the frame's size, and returns
//! `None` for a frame that it leaves alone.

use memchr::memmem::find;

/// Makes a stream info say that the stream ends at its first message.
pub fn set_back(frame: &mut [u8]) -> Option<()> {
    const KEY: &[u8] = br#""last_seq":"#;
    let at = find(frame, KEY)? + KEY.len();
    (frame[at] != b'0').then(|| {
        frame[at..].iter_mut().take_while(|byte| byte.is_ascii_digit()).for_each(|digit| *digit = b' ');
        frame[at] = b'1';
    })
}

/// Makes a get that found one of `subjects` say that it found nothing.
pub fn hide(frame: &mut [u8], subjects: &str) -> Option<()> {
    const NOTHING: &[u8] = br#""error":{"code":404,"err_code":10037,"description":"no message found"}}"#;
    let at = find(frame, format!(r#""message":{{"subject":"{subjects}"#).as_bytes())?;
    let body = frame[at..].split_last_chunk_mut::<2>()?.0;
    body.fill(b' ');
    body[..NOTHING.len()].copy_from_slice(NOTHING);
    Some(())
}

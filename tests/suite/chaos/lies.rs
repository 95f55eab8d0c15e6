//! Turns a server's true answer into a wrong one that it can really give. Each keeps the frame's
//! size, and returns `None` for a frame that it leaves alone.

use memchr::memmem::find;

/// Makes a stream info say that the stream ends at its first message.
pub fn set_back(frame: &mut [u8]) -> Option<()> {
    const KEY: &[u8] = br#""last_seq":"#;
    let at = find(frame, KEY)? + KEY.len();
    (frame[at] != b'0').then(|| {
        frame[at..]
            .iter_mut()
            .take_while(|byte| byte.is_ascii_digit())
            .for_each(|digit| *digit = b' ');
        frame[at] = b'1';
    })
}

/// Makes a get that found one of `subjects` say that it found nothing.
pub fn hide(frame: &mut [u8], subjects: &str) -> Option<()> {
    let at = find(
        frame,
        format!(r#""message":{{"subject":"{subjects}"#).as_bytes(),
    )?;
    refuse(
        &mut frame[at..],
        r#"{"code":404,"err_code":10037,"description":"no message found"}"#,
    )
}

/// Makes the creation of a stream look like one that lost a race on 2.9.
pub fn lose_race(frame: &mut [u8]) -> Option<()> {
    const TYPE: &[u8] = br#"stream_create_response","#;
    let at = find(frame, TYPE)? + TYPE.len();
    refuse(
        &mut frame[at..],
        r#"{"code":400,"err_code":10065,"description":"subjects overlap"}"#,
    )
}

/// Puts an error in place of the rest of a reply.
fn refuse(rest: &mut [u8], error: &str) -> Option<()> {
    let (body, text) = (
        rest.split_last_chunk_mut::<2>()?.0,
        format!(r#""error":{error}}}"#),
    );
    body.fill(b' ');
    body[..text.len()].copy_from_slice(text.as_bytes());
    Some(())
}

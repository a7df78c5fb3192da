//! What the audit log says of a call's arguments.

use agentsd_runtime::text;
use agentsd_runtime::wire::Payload;

const LONGEST_SUBJECT: usize = 512;

/// The argument that says what a call acts on, as text.
pub fn subject_of(args: &Payload, argument: &str) -> Option<String> {
    let encoded = args.get(argument)?;
    let Ok(bytes) = rmp_serde::from_slice::<&[u8]>(encoded) else {
        return rmp_serde::from_slice::<i64>(encoded).ok().map(|number| number.to_string());
    };
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST_SUBJECT + 4)]);
    let text = if argument == "url" { origin_of(&text)?.into() } else { text };
    Some(text::clip(&text, LONGEST_SUBJECT).into_owned())
}

/// The scheme, host and port of a URL. People put secrets in each of its other parts.
fn origin_of(url: &str) -> Option<String> {
    let (scheme, rest) = url.split_once(':')?;
    let rest = rest.trim_start_matches(['/', '\\']);
    let authority = match rest.split_once(['/', '\\', '?', '#']) {
        Some((authority, _)) => authority,
        // What was cut off may be the rest of a password.
        None if url.len() > LONGEST_SUBJECT => return None,
        None => rest,
    };
    let place = authority.rsplit('@').next()?;
    // Where a password holds a bare `/`, its beginning stands in the place of the port.
    let port = place.rsplit(']').next()?.split_once(':').map_or("", |(_, port)| port);
    let is_sound = port.trim().bytes().all(|byte| byte.is_ascii_digit())
        && (url.contains("://") || scheme.trim().to_ascii_lowercase().starts_with("http"))
        && scheme.trim().bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_sound.then(|| format!("{scheme}://{place}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_origin_of_a_url_is_its_subject() {
        let long = format!("https://{}@example.org/", "secret".repeat(100));
        for (url, expected) in [
            ("https://example.org", Some("https://example.org")),
            ("https://me:secret@example.org:8/secret?secret#secret", Some("https://example.org:8")),
            ("http://[::1]:8?secret", Some("http://[::1]:8")),
            ("http://a@secret@example.org\\secret", Some("http://example.org")),
            ("http:me:secret@example.org", Some("http://example.org")),
            ("https://me:secret/@example.org", None),
            ("secret:secret@example.org", None),
            ("example.org/?secret=http://secret", None),
            (&long, None),
        ] {
            let args = Payload::map([("url", &Payload::of(url))]);
            assert_eq!(subject_of(&args, "url").as_deref(), expected, "{url}");
        }
    }
}

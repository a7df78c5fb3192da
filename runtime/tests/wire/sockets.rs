use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use agentsd_runtime::Data;
use agentsd_runtime::wire::limits::{DRIVER_FRAME, MIB};
use agentsd_runtime::wire::{DescriptorReader, Frame, FrameReader, Outbox, Parcel, Payload};
use tokio::net::UnixStream;
use tokio::sync::oneshot;

fn connected<Receipt: Send + 'static>() -> (Outbox<Receipt>, FrameReader<DescriptorReader>) {
    let (near, far) = UnixStream::pair().unwrap();
    let (outbox, writer) = Outbox::new(near.into_split().1);
    tokio::spawn(writer);
    (outbox, FrameReader::new(DescriptorReader::new(far.into_split().0), DRIVER_FRAME))
}

#[tokio::test]
async fn descriptors_arrive_with_their_frame_and_in_order() {
    let (outbox, mut frames) = connected::<()>();
    for id in 0..3 {
        let (pipe, mut input) = std::io::pipe().unwrap();
        input.write_all(&[id]).unwrap();
        outbox.send(Frame::Cancel { id: 9 });
        let descriptors = vec![Arc::new(OwnedFd::from(pipe))];
        outbox.post(Parcel { frame: Frame::End { id: id.into() }, receipt: None, descriptors });
    }
    for id in 0..3 {
        assert_eq!(frames.next().await.unwrap(), Frame::Cancel { id: 9 });
        assert_eq!(frames.next().await.unwrap(), Frame::End { id: id.into() });
        let mut written = Vec::new();
        std::fs::File::from(frames.source().take(1).unwrap().remove(0))
            .read_to_end(&mut written)
            .unwrap();
        assert_eq!(written, [id]);
    }
    assert!(frames.source().take(1).is_none());
}

#[tokio::test]
async fn a_receipt_is_kept_until_its_frame_is_in_the_socket() {
    let (outbox, mut frames) = connected();
    let (receipt, mut returned) = oneshot::channel::<()>();
    outbox.send_with(Frame::Hello(Payload::of(&Data(vec![0; 8 * MIB]))), receipt);

    frames.length().await.unwrap();
    assert_eq!(returned.try_recv(), Err(oneshot::error::TryRecvError::Empty));
    frames.discard().await.unwrap();
    assert!(returned.await.is_err());
}

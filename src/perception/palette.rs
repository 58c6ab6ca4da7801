//! The colours of classes and of tracks, in pictures and in markers.

/// Those that follow each other differ clearly, since a model's commonest classes come first, and ids count up.
const PALETTE: [[u8; 3]; 16] = [
    [255, 214, 10],
    [0, 200, 255],
    [255, 92, 92],
    [80, 220, 100],
    [200, 120, 255],
    [255, 150, 40],
    [30, 90, 230],
    [255, 130, 200],
    [0, 230, 200],
    [190, 240, 70],
    [190, 20, 70],
    [160, 190, 255],
    [0, 120, 100],
    [255, 220, 180],
    [120, 50, 200],
    [150, 90, 30],
];

pub(super) fn colour(number: u64) -> [u8; 3] {
    PALETTE[(number % PALETTE.len() as u64) as usize]
}

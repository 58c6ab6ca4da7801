//! Boxes with an angle.

use std::f32::consts::FRAC_PI_2;

use super::bounds::SourceBox;

/// A turned box in the pixels of the source image. It may reach beyond the image.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct OrientedBox {
    /// x and y.
    pub centre: [f32; 2],
    /// The side that lies along `angle`.
    pub width: f32,
    /// The other side.
    pub height: f32,
    /// In radians from +x towards +y, which is clockwise on a screen.
    pub angle: f32,
}

impl OrientedBox {
    /// The same box with an angle in [0, π/2), as a detector gives it. Each quarter turn swaps its sides.
    pub fn regularised(self) -> Self {
        let turns = (self.angle / FRAC_PI_2).floor();
        let angle = (self.angle - turns * FRAC_PI_2).clamp(0.0, FRAC_PI_2.next_down());
        let (width, height) = if turns % 2.0 == 0.0 { (self.width, self.height) } else { (self.height, self.width) };
        Self { centre: self.centre, width, height, angle }
    }

    /// The centre's x and y, the width, the height and the angle, in the order that files have them.
    pub(crate) fn numbers(&self) -> [f32; 5] {
        [self.centre[0], self.centre[1], self.width, self.height, self.angle]
    }

    /// Its corners as x and y, clockwise on a screen.
    pub fn corners(&self) -> [[f32; 2]; 4] {
        let ((sin, cos), [x, y]) = (self.angle.sin_cos(), self.centre);
        [[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]].map(|[along, across]| {
            let (along, across) = (along * self.width, across * self.height);
            [x + along * cos - across * sin, y + along * sin + across * cos]
        })
    }

    /// The upright box around it.
    pub fn bounds(&self) -> SourceBox {
        let ((sin, cos), [x, y]) = (self.angle.sin_cos(), self.centre);
        let reach = |along: f32, across: f32| ((self.width * along).abs() + (self.height * across).abs()) / 2.0;
        let (wide, tall) = (reach(cos, sin), reach(sin, cos));
        [x - wide, y - tall, x + wide, y + tall].into()
    }

    /// Whether the point lies inside it.
    pub fn contains(&self, x: f32, y: f32) -> bool {
        let ((sin, cos), (x, y)) = (self.angle.sin_cos(), (x - self.centre[0], y - self.centre[1]));
        (x * cos + y * sin).abs() <= self.width / 2.0 && (y * cos - x * sin).abs() <= self.height / 2.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positive_angle_turns_the_width_from_x_towards_y() {
        let turned = OrientedBox { centre: [50.0, 50.0], width: 50.0, height: 10.0, angle: 0.6f32.asin() };
        // `cv2.boxPoints` gives the same four.
        let expected = [[33.0, 31.0], [73.0, 61.0], [67.0, 69.0], [27.0, 39.0]];
        assert_eq!(turned.corners().map(|corner| corner.map(f32::round)), expected);
        assert_eq!(turned.bounds().corners().map(f32::round), [27.0, 31.0, 73.0, 69.0]);
        assert!(turned.contains(66.0, 62.0) && !turned.contains(66.0, 38.0));
    }

    #[test]
    fn regularising_keeps_the_corners_at_any_angle() {
        for angle in [-7.0, -FRAC_PI_2, -0.3, -1e-9, 0.0, 0.4, FRAC_PI_2, 2.0, 3.5, 40.0] {
            let given = OrientedBox { centre: [5.0, 9.0], width: 30.0, height: 8.0, angle };
            let regular = given.regularised();
            assert!((0.0..std::f64::consts::FRAC_PI_2).contains(&regular.angle.into()), "{regular:?}");
            for [x, y] in given.corners() {
                assert!(regular.corners().iter().any(|other| (other[0] - x).hypot(other[1] - y) < 1e-3), "{angle}");
            }
        }
    }
}

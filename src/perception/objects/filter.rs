//! Kalman filters of position and velocity, which also take a measurement that is a little older than their state.

use nalgebra::{Matrix2, Matrix3, Matrix3x6, Matrix6, Vector3, Vector6};

/// What is expected of an object's motion, along x, y and z.
#[derive(Clone, Copy, Debug)]
struct Manner {
    /// The standard deviation of its first velocity, in metres a second.
    velocity: [f64; 3],
    /// The spectral density of its acceleration, in m²/s³.
    acceleration: [f64; 3],
    /// What it costs from the start, for being the rarer. A cost is less twice the logarithm of a likelihood.
    cost: f64,
}

/// Things that stand or walk, and things that drive.
const CALM: Manner = Manner { velocity: [1.5, 1.5, 0.3], acceleration: [0.05, 0.05, 0.01], cost: 0.0 };
const LIVELY: Manner = Manner { velocity: [15.0, 15.0, 1.0], acceleration: [4.0, 4.0, 0.1], cost: 3.0 };
/// The most that one manner's cost may be above the other's, which stands for odds of 400 to 1.
const MOST_LEAD: f64 = 12.0;
/// A measurement whose squared Mahalanobis distance is over this counts for less. One in twenty should be.
const SURPRISE: f64 = 7.8;
/// One that is further than this is of another object. One in a thousand should be.
const GATE: f64 = 16.3;

/// A position that was measured `age` seconds before the filter's time.
pub(super) struct Measurement {
    pub position: Vector3<f64>,
    pub covariance: Matrix3<f64>,
    pub age: f64,
}

/// Position, then velocity.
#[derive(Clone, Copy, Debug)]
struct Kalman {
    manner: Manner,
    mean: Vector6<f64>,
    covariance: Matrix6<f64>,
    /// How much worse than the other filter it has explained the measurements.
    cost: f64,
}

fn diagonal(values: [f64; 3]) -> Matrix3<f64> {
    Matrix3::from_diagonal(&values.into())
}

impl Kalman {
    fn new(manner: Manner, first: &Measurement) -> Self {
        let (mut mean, mut covariance) = (Vector6::zeros(), Matrix6::zeros());
        mean.fixed_rows_mut::<3>(0).copy_from(&first.position);
        covariance.fixed_view_mut::<3, 3>(0, 0).copy_from(&first.covariance);
        covariance.fixed_view_mut::<3, 3>(3, 3).copy_from(&diagonal(manner.velocity.map(|speed| speed * speed)));
        Self { manner, mean, covariance, cost: manner.cost }
    }

    fn predict(&mut self, seconds: f64) {
        let mut step = Matrix6::identity();
        step.fixed_view_mut::<3, 3>(0, 3).fill_diagonal(seconds);
        let growth = Matrix2::new(seconds.powi(3) / 3.0, seconds.powi(2) / 2.0, seconds.powi(2) / 2.0, seconds);
        self.mean = step * self.mean;
        self.covariance =
            step * self.covariance * step.transpose() + growth.kronecker(&diagonal(self.manner.acceleration));
    }

    /// The matrix that gives the position at a measurement's time, and its noise with that of the motion since.
    fn model(&self, measured: &Measurement) -> (Matrix3x6<f64>, Matrix3<f64>) {
        let mut observe = Matrix3x6::identity();
        observe.fixed_columns_mut::<3>(3).fill_diagonal(-measured.age);
        (observe, measured.covariance + diagonal(self.manner.acceleration) * measured.age.powi(3) / 3.0)
    }

    /// A measurement's squared Mahalanobis distance, and its cost.
    fn judge(&self, measured: &Measurement) -> Option<(f64, f64)> {
        let (observe, noise) = self.model(measured);
        let miss = measured.position - observe * self.mean;
        let spread = observe * self.covariance * observe.transpose() + noise;
        let distance = miss.dot(&(spread.try_inverse()? * miss));
        Some((distance, distance + spread.determinant().ln())).filter(|(_, cost)| cost.is_finite())
    }

    fn correct(&mut self, measured: &Measurement) -> Option<()> {
        let ((observe, noise), (distance, cost)) = (self.model(measured), self.judge(measured)?);
        let noise = noise * (distance / SURPRISE).max(1.0).powi(2);
        let spread = observe * self.covariance * observe.transpose() + noise;
        let gain = self.covariance * observe.transpose() * spread.try_inverse()?;
        // Joseph's form, which keeps the covariance positive.
        let kept = Matrix6::identity() - gain * observe;
        self.mean += gain * (measured.position - observe * self.mean);
        self.covariance = kept * self.covariance * kept.transpose() + gain * noise * gain.transpose();
        self.cost += cost;
        Some(())
    }
}

/// Runs a calm and a lively filter side by side, and believes the one that has explained the measurements better.
/// One filter for both would give a parked car the speed of its noise, or lose a car that passes.
#[derive(Clone, Debug)]
pub(super) struct Filter([Kalman; 2]);

impl Filter {
    pub fn new(first: &Measurement) -> Self {
        let mut filter = Self([CALM, LIVELY].map(|manner| Kalman::new(manner, first)));
        filter.predict(first.age);
        filter
    }

    fn best(&self) -> &Kalman {
        &self.0[usize::from(self.0[1].cost < self.0[0].cost)]
    }

    pub fn position(&self) -> (Vector3<f64>, Matrix3<f64>) {
        (self.best().mean.xyz(), self.best().covariance.fixed_view::<3, 3>(0, 0).into())
    }

    /// The covariance allows for the other filter being right.
    pub fn velocity(&self) -> (Vector3<f64>, Matrix3<f64>) {
        let (mean, odds) = (self.best().mean, self.0.map(|one| (-one.cost / 2.0).exp()));
        let spread = |one: &Kalman| one.covariance + (one.mean - mean) * (one.mean - mean).transpose();
        let covariance = (spread(&self.0[0]) * odds[0] + spread(&self.0[1]) * odds[1]) / (odds[0] + odds[1]);
        (mean.fixed_rows::<3>(3).into(), covariance.fixed_view::<3, 3>(3, 3).into())
    }

    /// Moves the position, and takes that for no sign of motion.
    pub fn shift(&mut self, by: Vector3<f64>) {
        self.0.iter_mut().for_each(|one| one.mean.fixed_rows_mut::<3>(0).axpy(1.0, &by, 1.0));
    }

    pub fn predict(&mut self, seconds: f64) {
        self.0.iter_mut().for_each(|one| one.predict(seconds));
    }

    /// What it costs to take a measurement for one of this object, if it can be one.
    pub fn cost(&self, measured: &Measurement) -> Option<f64> {
        let cost = |one: &Kalman| {
            let (distance, cost) = one.judge(measured)?;
            (distance + one.cost <= GATE).then_some(cost + one.cost)
        };
        self.0.iter().filter_map(cost).reduce(f64::min)
    }

    pub fn correct(&mut self, measured: &Measurement) {
        for one in &mut self.0 {
            one.correct(measured);
        }
        let best = *self.best();
        for one in &mut self.0 {
            one.cost -= best.cost;
            // The one that has lost starts again from the other, ready for the object to change its manner.
            if one.cost > MOST_LEAD {
                *one = Kalman { manner: one.manner, cost: MOST_LEAD / 2.0, ..best };
            }
        }
    }

    /// The squared Mahalanobis distance between two states, whose positions may also differ by this `noise`.
    pub fn distance(&self, other: &Self, noise: Vector3<f64>) -> f64 {
        let (a, b) = (self.best(), other.best());
        let (miss, mut spread) = (a.mean - b.mean, a.covariance + b.covariance);
        (0..3).for_each(|axis| spread[(axis, axis)] += noise[axis].powi(2));
        spread.cholesky().map_or(f64::INFINITY, |spread| miss.dot(&spread.solve(&miss)))
    }
}

//! SPTK's normal numbers: the polar method on the C standard's sample generator.

const MULTIPLIER: u32 = 1_103_515_245;
const INCREMENT: u32 = 12_345;
const STATE_MASK: u32 = (1 << 31) - 1;
const RAND_MAX: f64 = 32767.0;

pub struct Normals {
    state: u32,
    /// The method gives two numbers at a time.
    pending: Option<f64>,
}

impl Normals {
    pub fn new(seed: i32) -> Self {
        Self { state: seed as u32, pending: None }
    }

    pub fn next(&mut self) -> f64 {
        if let Some(pending) = self.pending.take() {
            return pending;
        }
        loop {
            let x = self.uniform();
            let y = self.uniform();
            let squared_radius = x * x + y * y;
            if 0.0 < squared_radius && squared_radius < 1.0 {
                let scale = (-2.0 * squared_radius.ln() / squared_radius).sqrt();
                self.pending = Some(y * scale);
                return x * scale;
            }
        }
    }

    /// Uniform from −1 to 1.
    fn uniform(&mut self) -> f64 {
        self.state = self.state.wrapping_mul(MULTIPLIER).wrapping_add(INCREMENT) & STATE_MASK;
        2.0 * (f64::from(self.state >> 16) / RAND_MAX) - 1.0
    }
}

#[test]
fn normals_are_those_of_sptk() {
    for (seed, expected) in [
        (1, [0.056183875494638796, -1.3134912410743287, -1.9127111879231924]),
        (-7, [-0.021213078518699233, -0.10689937114824921, -1.2697042758221118]),
    ] {
        let mut normals = Normals::new(seed);
        assert!(expected.iter().all(|value| (normals.next() - value).abs() < 1e-15));
    }
}

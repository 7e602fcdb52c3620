// Square roots by Newton's method, as a TensorFlow 1 loop: guess = (guess + |x| / guess) / 2, eight times.
module attributes {tf.versions = {bad_consumers = [], min_consumer = 0 : i32, producer = 1286 : i32}} {
  func.func @main(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<i32>) attributes {tf.entry_function = {control_outputs = "", inputs = "x", outputs = "root,steps"}} {
    %results:2 = tf_executor.graph {
      %start:4 = tf_executor.island {
        %magnitude = "tf.Abs"(%x) : (tensor<4xf32>) -> tensor<4xf32> loc("magnitude")
        %ones = "tf.OnesLike"(%x) : (tensor<4xf32>) -> tensor<4xf32> loc("first_guess")
        %zero = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32> loc("first_step")
        tf_executor.yield %magnitude, %ones, %zero : tensor<4xf32>, tensor<4xf32>, tensor<i32>
      }

      %target:2 = tf_executor.Enter %start#0 frame "newton" constant : tensor<4xf32> loc("newton/target")
      %guess_in:2 = tf_executor.Enter %start#1 frame "newton" : tensor<4xf32> loc("newton/enter_guess")
      %step_in:2 = tf_executor.Enter %start#2 frame "newton" : tensor<i32> loc("newton/enter_step")
      %guess_back:3 = tf_executor.NextIteration.Source : tensor<4xf32> loc("newton/next_guess")
      %step_back:3 = tf_executor.NextIteration.Source : tensor<i32> loc("newton/next_step")
      %guess:3 = tf_executor.Merge %guess_in#0, %guess_back#0 : tensor<4xf32> loc("newton/guess")
      %step:3 = tf_executor.Merge %step_in#0, %step_back#0 : tensor<i32> loc("newton/step")

      %limit:2 = tf_executor.island(%step#2) wraps "tf.Const"() {value = dense<8> : tensor<i32>} : () -> tensor<i32> loc("newton/limit")
      %less:2 = tf_executor.island wraps "tf.Less"(%step#0, %limit#0) : (tensor<i32>, tensor<i32>) -> tensor<i1> loc("newton/less")
      %go_on:2 = tf_executor.LoopCond %less#0 : tensor<i1> loc("newton/go_on")
      %guess_switch:3 = tf_executor.Switch %guess#0, %go_on#0 : tensor<4xf32> loc("newton/switch_guess")
      %step_switch:3 = tf_executor.Switch %step#0, %go_on#0 : tensor<i32> loc("newton/switch_step")

      %this_step:2 = tf_executor.island wraps "tf.Identity"(%step_switch#1) : (tensor<i32>) -> tensor<i32> loc("newton/this_step")
      %one:2 = tf_executor.island(%this_step#1) wraps "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32> loc("newton/one")
      %counted:2 = tf_executor.island wraps "tf.AddV2"(%this_step#0, %one#0) : (tensor<i32>, tensor<i32>) -> tensor<i32> loc("newton/count")
      %half:2 = tf_executor.island(%this_step#1) wraps "tf.Const"() {value = dense<5.000000e-01> : tensor<f32>} : () -> tensor<f32> loc("newton/half")
      %quotient:2 = tf_executor.island wraps "tf.RealDiv"(%target#0, %guess_switch#1) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> loc("newton/quotient")
      %sum:2 = tf_executor.island wraps "tf.AddV2"(%guess_switch#1, %quotient#0) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> loc("newton/sum")
      %better:2 = tf_executor.island wraps "tf.Mul"(%sum#0, %half#0) : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32> loc("newton/mean")
      tf_executor.NextIteration.Sink [%guess_back#1] %better#0 : tensor<4xf32> loc("newton/next_guess")
      tf_executor.NextIteration.Sink [%step_back#1] %counted#0 : tensor<i32> loc("newton/next_step")

      %root:2 = tf_executor.Exit %guess_switch#0 : tensor<4xf32> loc("root")
      %steps:2 = tf_executor.Exit %step_switch#0 : tensor<i32> loc("steps")
      tf_executor.fetch %root#0, %steps#0 : tensor<4xf32>, tensor<i32>
    }
    func.return %results#0, %results#1 : tensor<4xf32>, tensor<i32>
  }
}
